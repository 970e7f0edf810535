"""A bin that is real in exact arithmetic has an imaginary part of +0, since models branch on its sign."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.frontend.onnx.operator_cases import Case, fixed
from tests.onnx_models import floats


def run(case, engine=None):
    return (engine or ti.InferenceEngine(device="cpu")).load_model(case.model).run(case.feeds)["y0"]


def as_complex(x):
    return np.float64(x) @ [1, 1j][: x.shape[-1]]


def is_positive_zero(x):
    return x.view(np.uint32) == 0


def mirrored(x):
    return np.roll(x[:, ::-1], 1, 1)


@pytest.mark.parametrize("length", [1, 2, 7, 20, 1050])  # the last is split, into 30 by 35
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize(("inverse", "onesided"), [(0, 0), (0, 1), (1, 0)])
def test_the_real_bins_of_a_dft_are_exactly_so(length, parts, inverse, onesided):
    x = floats(3, length, parts)  # any signal, a real one, and one that is its own mirrored conjugate
    x[1, :, 1:] = 0
    x[2] += mirrored(x)[2] * np.float32([1, -1][:parts])
    y = run(Case("DFT", x, inverse=inverse, onesided=onesided))
    expected = (np.fft.ifft if inverse else np.fft.fft)(as_complex(x))[:, : y.shape[1]]
    np.testing.assert_allclose(as_complex(y), expected, atol=1e-6 * abs(expected).max())
    np.testing.assert_array_equal(is_positive_zero(y[..., 1]), abs(expected.imag) < 1e-12)


def test_a_real_signal_comes_back_real():
    spectrum = run(Case("DFT", floats(2, 1050, 1)))
    assert is_positive_zero(run(Case("DFT", spectrum, inverse=1))[..., 1]).all()


@pytest.mark.parametrize("name", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_a_window_is_exactly_symmetric(name):
    periodic, plain = run(Case(name, 400)), run(Case(name, 400, periodic=0))
    assert np.array_equal(periodic[1:], periodic[:0:-1])
    assert np.array_equal(plain, plain[::-1])


@pytest.mark.parametrize("is_fixed", [True, False])
def test_a_reflected_frame_is_real_in_every_bin(engine, is_fixed):
    signal, window = np.pad(floats(1, 40), [(0, 0), (10, 0)], "reflect"), run(Case("HannWindow", 20))
    y = run(Case("STFT", signal[..., None], 5, fixed(window) if is_fixed else window), engine)[0]
    expected = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(np.float64(signal[0]), 20)[::5] * window)
    np.testing.assert_allclose(as_complex(y), expected, atol=2e-6)
    np.testing.assert_array_equal(is_positive_zero(y[..., 1]), abs(expected.imag) < 1e-12)
    assert is_positive_zero(y[0, :, 1]).all()


def test_the_faint_bins_of_a_flat_frame_are_not_lost_to_rounding(engine):
    """One that came out as 0 + 0i would have the phase atan(0 / 0)."""
    levels, window = floats(50, 1), np.float32(np.hanning(21)[:20]) + np.float32(1e-8)
    y = run(Case("STFT", np.repeat(levels, 20, 1)[..., None], 5, fixed(window)), engine)
    expected = levels * np.fft.rfft(np.float64(window)).real
    assert abs(expected[:, 2:]).max() < 1e-6
    np.testing.assert_allclose(y[:, 0, :, 0], expected, rtol=1e-3)
