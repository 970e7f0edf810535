"""Batching, the paged cache and threads, on a decoder that shows any mix-up."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinyinfer as ti
from tests.language.fake_decoder import VOCABULARY, FakeDecoder, logits_of, next_token
from tests.runtime.test_interrupts import interrupted
from tinyinfer.language.request import Request
from tinyinfer.language.scheduler import Scheduler


class Alternating:
    """Even and odd tokens by turns, twenty in all."""

    def __init__(self):
        self.count = 0

    @property
    def is_complete(self):
        return self.count == 20

    def allowed(self):
        return np.full(VOCABULARY // 32, 0x55555555 << self.count % 2, np.uint32)

    def accept(self, token):
        assert token % 2 == self.count % 2
        self.count += 1


def prompt(length, seed=0):
    return random.Random(seed).choices(range(VOCABULARY), k=length)


def ask(tokens, count, **options):
    return Request(list(tokens), len(tokens) + count, **options)


def expected(request):
    tokens = request.tokens[: request.prompt_length]
    constraint = request.new_constraint and Alternating()
    while len(tokens) < request.max_length and not (constraint and constraint.is_complete):
        tokens.append(next_token(tokens, request.draw(len(tokens)), constraint and constraint.allowed()))
        if tokens[-1] in request.end_tokens:
            break
        if constraint:
            constraint.accept(tokens[-1])
    return tokens


def finish(scheduler, *requests):
    for request in requests:
        for _ in range(10_000):
            if request.is_done:
                break
            scheduler.advance(request, 10**9)
        assert request.is_done


def run(scheduler, *requests):
    for request in requests:
        scheduler.add(request)
    finish(scheduler, *requests)
    assert_right(*requests)
    return requests[0]


def assert_right(*requests):
    for request in requests:
        assert request.error is None
        assert request.tokens == expected(request)


def start(scheduler, request, count):
    scheduler.add(request)
    while len(request.tokens) < request.prompt_length + count:
        scheduler.advance(request, 10**9)
    return request


@pytest.fixture
def decoder():
    return FakeDecoder()


@pytest.fixture
def scheduler(decoder):
    return Scheduler(decoder)


@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 48, 49, 97, 250])
def test_a_prompt_of_any_length_is_continued_and_nothing_is_queued_past_its_limit(decoder, scheduler, length):
    run(scheduler, ask(prompt(length), 6))
    assert decoder.made("step")[-1][0].position == length + 4


def test_the_host_runs_one_step_behind(decoder, scheduler):
    run(scheduler, ask(prompt(5), 4))
    assert [name for name, _ in decoder.calls] == ["read", *["step", "wait"] * 3, "wait"]
    assert [rows[0].tokens for rows in decoder.made("step")] == [None] * 3


def test_a_decoder_that_works_within_its_calls_gives_each_token_before_the_next_step(decoder, scheduler):
    decoder.is_asynchronous = False
    run(scheduler, ask(prompt(5), 3))
    assert [name for name, _ in decoder.calls] == ["read", "wait", "step", "wait", "step", "wait"]


def test_the_step_after_an_end_token_is_dropped(decoder, scheduler):
    end = expected(ask(prompt(5), 9))[8]
    request = run(scheduler, ask(prompt(5), 9, end_tokens={end}))
    assert len(request.tokens) == 9 and len(decoder.made("step")) == 4
    assert run(scheduler, ask([*request.tokens, 1, 2], 5)).cached_tokens == 8


def test_requests_at_the_same_time_share_their_steps(decoder, scheduler):
    decoder.chunk_tokens = 128
    run(scheduler, *(ask(prompt(9, seed), 20, seed=seed) for seed in range(4)))
    assert [len(rows) for rows in decoder.made("step")] == [4] * 19


def test_a_long_prompt_stalls_neither_a_reply_nor_a_short_prompt(decoder, scheduler):
    decoder.chunk_tokens = 16
    replying = start(scheduler, ask(prompt(3), 40), 1)
    scheduler.add(long := ask(prompt(240, 1), 1))
    run(scheduler, ask(prompt(20, 2), 2))
    assert len(long.tokens) == 240
    finish(scheduler, long)
    assert len(replying.tokens) >= 3 + 240 // 16
    assert_right(long)


def test_a_constrained_row_waits_for_its_token_and_others_do_not(decoder, scheduler):
    shaped, free = ask(prompt(5), 50, new_constraint=Alternating), ask(prompt(5, 1), 50)
    run(scheduler, shaped, free)
    assert shaped.is_complete and len(shaped.tokens) == 25
    assert all((row.tokens is None) == (row.allowed is None) for rows in decoder.made("step") for row in rows)


def test_a_constraint_that_fails_ends_only_its_request(scheduler):
    class Failing(Alternating):
        def accept(self, token):
            raise ti.InputError("too complex")

    scheduler.add(failing := ask(prompt(5), 9, new_constraint=Failing))
    run(scheduler, ask(prompt(5, 1), 9))
    assert isinstance(failing.error, ti.InputError)


@pytest.mark.parametrize("common", [0, 1, 31, 32, 33, 64, 70, 78, 79])
def test_a_beginning_is_reused_to_the_token_and_its_owner_keeps_all_of_it(scheduler, common):
    first = run(scheduler, ask(prompt(70), 10))
    other = [*first.tokens[:common], (first.tokens[common] + 1) % VOCABULARY, 5, 6]
    assert run(scheduler, ask(other, 40)).cached_tokens == common
    assert run(scheduler, ask([*first.tokens, 7], 3)).cached_tokens == 79


def test_a_next_turn_goes_on_in_the_same_page(decoder, scheduler):
    first = run(scheduler, ask(prompt(40), 5))
    run(scheduler, ask([*first.tokens, 1, 2], 5))
    assert decoder.made("copy_page") == [] and decoder.pages == 2


def test_a_beginning_that_several_share_is_read_once(decoder, scheduler):
    run(scheduler, *(ask(prompt(200) + prompt(4, seed), 5) for seed in range(1, 5)))
    assert sum(len(row.tokens) for row in decoder.made("read")) <= 200 + 4 * 32


def test_the_cache_doubles_and_then_evicts_what_was_used_longest_ago():
    scheduler = Scheduler(decoder := FakeDecoder(max_pages=8))
    for seed in (0, 1, 2, 3):
        run(scheduler, ask(prompt(60, seed), 2))
    assert decoder.made("grow") == [2, 4, 8]
    assert run(scheduler, ask([*prompt(60, 0), *expected(ask(prompt(60, 0), 2))[60:]], 1)).cached_tokens == 61
    run(scheduler, ask(prompt(60, 4), 2))
    assert [run(scheduler, ask(prompt(60, seed), 1)).cached_tokens for seed in (0, 3, 1)] == [59, 59, 0]


def test_past_one_context_the_cache_grows_only_for_what_is_in_use():
    scheduler = Scheduler(decoder := FakeDecoder(context_length=128, max_pages=64, seats=6))
    for seed in range(6):
        run(scheduler, ask(prompt(60, seed), 2))
    assert decoder.pages == 4
    run(scheduler, *(ask(prompt(60, seed), 30) for seed in range(6, 12)))
    assert 18 <= decoder.pages <= 32 and max(map(len, decoder.made("step"))) == 6


@pytest.mark.parametrize("limit", ["max_pages", "room"])
def test_requests_that_do_not_fit_together_take_turns(decoder, scheduler, limit):
    setattr(decoder, limit, 9)
    run(scheduler, *(ask(prompt(40, seed), 200, seed=seed) for seed in range(6)))
    assert decoder.pages == 9 and any(len(rows) > 1 for rows in decoder.made("step"))


@pytest.mark.parametrize(("length", "count"), [(100, 1), (60, 30)])
def test_a_request_that_the_gpu_has_no_room_for_fails_until_it_has(decoder, scheduler, length, count):
    decoder.room = 2
    scheduler.add(request := ask(prompt(length), count))
    finish(scheduler, request)
    assert isinstance(request.error, ti.LimitError) and f"tokens to {max(length, 65)}" in str(request.error)
    decoder.room = 8
    run(scheduler, ask(prompt(length), count))


def test_a_cancelled_request_frees_its_seat():
    scheduler = Scheduler(decoder := FakeDecoder(seats=1))
    scheduler.cancel(start(scheduler, ask(prompt(5), 200), 3))
    run(scheduler, ask(prompt(5, 1), 3))
    assert len(decoder.made("step")) <= 6


@pytest.mark.parametrize("length", [1, 48, 49, 130])
def test_logits_come_a_chunk_at_a_time_beside_a_reply(scheduler, length):
    replying = start(scheduler, ask(prompt(130), 20), 2)
    scheduler.add(request := ask(prompt(length), 0, logits=np.zeros((length, VOCABULARY), np.float32)))
    finish(scheduler, request, replying)
    assert (request.logits == logits_of(prompt(length))).all()
    assert_right(replying)


def mixed_request(chance, earlier):
    base = chance.choice(earlier).tokens if earlier and chance.random() < 0.7 else []
    tokens = base[: chance.randint(0, 180)] + chance.choices(range(3), k=chance.randint(1, 40))
    return ask(
        tokens,
        chance.randint(1, 256 - len(tokens)) // chance.choice([1, 8]),
        seed=chance.randrange(2),
        end_tokens={chance.randrange(2 * VOCABULARY)},
        new_constraint=chance.choice([None, None, Alternating]),
    )


@pytest.mark.parametrize(("max_pages", "is_asynchronous"), [(8, True), (13, True), (64, True), (8, False)])
def test_nothing_is_mixed_up_or_leaked_by_arrivals_cancellations_and_preemption(max_pages, is_asynchronous):
    decoder = FakeDecoder(max_pages=max_pages)
    decoder.is_asynchronous = is_asynchronous
    scheduler = Scheduler(decoder)
    chance, requests, cancelled = random.Random(max_pages), [], set()
    for _ in range(120):
        requests.append(mixed_request(chance, requests))
        scheduler.add(requests[-1])
        for _ in range(chance.randrange(40)):
            scheduler.advance(requests[-1], 10**9)
        if chance.random() < 0.3:
            cancelled.add(leaving := chance.choice(requests[-4:]))
            scheduler.cancel(leaving)
    finish(scheduler, *requests)
    assert_right(*(request for request in requests if request not in cancelled))
    assert all(request.tokens == expected(request)[: len(request.tokens)] for request in cancelled)
    run(scheduler, ask(prompt(200, 5), 56))  # which needs eight pages


def test_threads_share_steps_and_each_gets_its_own_reply(decoder, scheduler):
    everyone = threading.Barrier(8)
    decoder.before_call = lambda name, _: name == "wait" and threading.Event().wait(0.0002)

    def converse(seed):
        chance, requests = random.Random(seed), []
        everyone.wait()
        for _ in range(4):
            scheduler.add(request := mixed_request(chance, requests))
            while not request.is_done:
                scheduler.advance(request, len(request.tokens) + 1 if seed % 2 else 10**9)
            requests.append(request)
        return requests

    with ThreadPoolExecutor(8) as pool:
        assert_right(*(request for requests in pool.map(converse, range(8)) for request in requests))
    assert max(map(len, decoder.made("step"))) > 2


@pytest.mark.parametrize("failing", ["read", "step", "wait", "copy_page", "grow"])
def test_an_error_of_the_decoder_reaches_those_in_the_call_and_the_rest_go_on(failing):
    scheduler = Scheduler(decoder := FakeDecoder(seats=2))
    run(scheduler, ask(prompt(10), 2))

    def fail_once(name, argument):
        if name == failing:
            decoder.before_call = lambda name, argument: None
            decoder.cache = [[None] * len(page) for page in decoder.cache]
            raise ti.DeviceError("lost")

    decoder.before_call = fail_once
    requests = [ask(prompt(5) + prompt(50, seed), 9) for seed in range(1, 5)]
    for request in requests:
        scheduler.add(request)
    finish(scheduler, *requests)
    failed = [request for request in requests if isinstance(request.error, ti.DeviceError)]
    assert 1 <= len(failed) <= 2
    assert_right(*(request for request in requests if request not in failed))


def test_all_requests_are_right_after_an_interrupt_at_any_bytecode():
    def attempt(moment):
        scheduler = Scheduler(FakeDecoder(context_length=96, seats=3, max_pages=4))
        first = run(scheduler, ask(prompt(34), 2))
        requests = [
            ask([*prompt(33), *prompt(29, 1)], 4),  # shares a page, copies one, and then needs another
            ask(prompt(30, 2), 5, new_constraint=Alternating),  # is preempted
            ask(first.tokens, 2),
        ]
        for request in requests:
            scheduler.add(request)

        def work():
            while not requests[1].is_done:
                scheduler.advance(requests[1], 10**9)

        bytecodes = interrupted(work, moment)
        assert not scheduler._lock._is_owned()
        finish(scheduler, *requests)
        assert_right(*requests)
        run(scheduler, ask(prompt(96, 3), 0), ask(prompt(94, 4), 2))
        return bytecodes

    for moment in random.Random(0).sample(range(attempt(-1)), 600):
        attempt(moment)


def test_an_interrupt_keeps_the_cache(decoder, scheduler):
    def interrupt(name, argument):
        raise KeyboardInterrupt

    request = start(scheduler, ask(prompt(100), 50), 5)
    decoder.before_call = interrupt
    with pytest.raises(KeyboardInterrupt):
        finish(scheduler, request)
    scheduler.cancel(request)
    decoder.before_call = lambda name, argument: None
    assert run(scheduler, ask([*request.tokens, 1], 2)).cached_tokens == 104


def test_closing_fails_what_is_left(scheduler):
    request = start(scheduler, ask(prompt(5), 50), 2)
    scheduler.close()
    finish(scheduler, request)
    assert "destroyed" in str(request.error)
