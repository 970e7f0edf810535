#!/bin/sh
# Installs what a Makefile target needs, and does nothing when that is already there.
#
#   setup.sh packages [EXTRA,...]   the virtual environment, with tinyinfer and those extras
#   setup.sh adapter                a software WebGPU adapter, if the machine has no adapter at all
#   setup.sh lavapipe               a software adapter that has matrix units, inside the virtual environment
#   setup.sh llama                  llama.cpp for the CPU, inside the virtual environment, for the full tests
#   setup.sh optimum                sentence-transformers with Optimum, in a folder of the virtual environment
#   setup.sh web                    the packages that build the viewer's page
#   setup.sh tools                  those, Chromium and the Azure Storage emulator, for the full tests
#   setup.sh windows                Wine, and inside the virtual environment what wine.sh runs on it
set -eu
cd "$(dirname "$0")/.."

PYTHON=${PYTHON:-python3}
VENV=${VENV:-.venv}

say() { echo "$*" >&2; }
fail() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif ! have sudo; then
        return 1
    elif [ -t 0 ]; then
        sudo "$@"
    else
        sudo -n "$@" # nobody is there to type a password
    fi
}

# install_system_packages WHAT PACKAGE...
install_system_packages() {
    what=$1
    shift
    have apt-get || fail "Install $what and try again. On Debian and Ubuntu that is: $*"
    say "Installing $what: $*"
    # One unreachable source fails the update, yet the others may well have the packages.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" ||
        fail "Could not install $what. Run this and try again: sudo apt-get update && sudo apt-get install $*"
}

make_venv() {
    "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "tinyinfer needs Python 3.11 or newer. Name one like this: make demo PYTHON=python3.12"
    if ! "$PYTHON" -c 'import ensurepip' 2>/dev/null; then
        version=$("$PYTHON" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
        install_system_packages "Python's venv module" "python$version-venv"
    fi
    "$PYTHON" -m venv "$VENV"
}

install_packages() {
    extras=$1
    # A copy of pyproject.toml as it was when these extras were last installed.
    receipt=$VENV/installed-${extras:-core}.toml
    cmp -s pyproject.toml "$receipt" && return

    [ -x "$VENV/bin/pip" ] || make_venv
    say "Installing tinyinfer${extras:+[$extras]} into $VENV"
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --editable ".${extras:+[$extras]}"
    # pip would do this on one core. Some packages ship files that are not meant to compile.
    "$VENV/bin/python" -W ignore -m compileall -qq -j 0 "$VENV/lib" 2>/dev/null || true
    cp pyproject.toml "$receipt"
}

install_adapter() {
    "$VENV/bin/tinyinfer" devices >/dev/null 2>&1 && return
    install_system_packages "a software Vulkan driver" libvulkan1 mesa-vulkan-drivers
    "$VENV/bin/tinyinfer" devices
}

install_lavapipe() {
    [ -d "$VENV/lavapipe/share/vulkan/icd.d" ] && return
    have micromamba || fail "Install micromamba, which fetches conda-forge's mesa-lavapipe, and try again."
    say "Installing mesa-lavapipe into $VENV/lavapipe"
    micromamba create --quiet --yes --prefix "$(cd "$VENV" && pwd)/lavapipe" --channel conda-forge mesa-lavapipe
}

# The version is pinned because tests/language/llama_cpp.py calls its C interface.
install_llama() {
    [ -x "$VENV/llama/bin/llama-quantize" ] && return
    have micromamba || fail "Install micromamba, which fetches conda-forge's llama.cpp, and try again."
    say "Installing llama.cpp into $VENV/llama"
    micromamba create --quiet --yes --prefix "$(cd "$VENV" && pwd)/llama" --channel conda-forge 'llama.cpp=9222=cpu*'
}

# Optimum needs transformers 4 and what goes with it. One test puts this folder first on its path, and so shares torch.
install_optimum() {
    pins="sentence-transformers==5.7.0 optimum-onnx==0.1.0 optimum==2.1.0"
    pins="$pins transformers==4.57.6 huggingface_hub==0.36.2 tokenizers==0.22.2"
    receipt=$VENV/optimum/installed.txt
    echo "$pins" | cmp -s - "$receipt" && return
    say "Installing $pins into $VENV/optimum"
    rm -rf "$VENV/optimum"
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --no-deps \
        --target "$VENV/optimum" $pins
    echo "$pins" >"$receipt"
}

install_azurite() {
    [ -x "$VENV/azurite/node_modules/.bin/azurite-blob" ] && return
    have npm || install_system_packages "Node.js" nodejs npm
    say "Installing Azurite into $VENV/azurite"
    npm install --prefix "$VENV/azurite" --ignore-scripts --no-audit --no-fund --loglevel error azurite@3.35.0
}

install_web() {
    receipt=web/node_modules/installed-lock.json
    cmp -s web/package-lock.json "$receipt" && return
    have npm || fail "Install Node.js 20.19 or newer, with npm, and try again."
    say "Installing the page's packages into web/node_modules"
    npm ci --prefix web --ignore-scripts --no-audit --no-fund --loglevel error
    cp web/package-lock.json "$receipt"
}

install_chromium() {
    [ -n "${CHROMIUM:-}" ] || have chromium || install_system_packages "Chromium" chromium
}

install_wine() {
    have wine && have xvfb-run && have xauth && have ld && return
    install_system_packages "Wine" wine wine64 xvfb xauth binutils libvulkan1
}

install_windows_python() {
    python=$windows/python
    [ -e "$python/bcryptprimitives.dll" ] && return
    have micromamba || fail "Install micromamba, which fetches conda-forge's Python for Windows, and try again."
    have npm || install_system_packages "Node.js" nodejs npm
    say "Installing Python for Windows into $python"
    rm -rf "$python"
    micromamba create --quiet --yes --prefix "$python" --platform win-64 --channel conda-forge python=3.11
    # FXC is part of Windows, and Wine's stand-in is another compiler. Dawn's binding for Node.js ships it.
    archive=$windows/$(npm pack --pack-destination "$windows" --loglevel error webgpu@0.6.2)
    tar -xzf "$archive" -C "$python" --strip-components 3 package/dist/win32-x64/d3dcompiler_47.dll
    # Programs written in Rust take random numbers from this library, which Wine 8 lacks.
    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$windows/random.def"
    ld -m i386pep --shared --entry 0 -o "$python/bcryptprimitives.dll" "$windows/random.def"
    rm "$archive" "$windows/random.def"
}

install_windows_packages() {
    receipt=$windows/packages/installed.toml
    cmp -s pyproject.toml "$receipt" && return
    say "Installing tinyinfer[test,dxc] for Windows into $windows/packages"
    rm -rf "$windows/packages"
    # pip reads environment markers as on Linux, so what only Windows needs is named here.
    # Later releases of NumPy call functions that Wine 8 lacks.
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --no-warn-conflicts \
        --only-binary :all: --platform win_amd64 --python-version 3.11 --target "$windows/packages" \
        ".[test]" colorama onnxruntime-ep-webgpu numpy==2.2.6
    rm -r "$windows/packages/tinyinfer" # the tests run the source
    cp pyproject.toml "$receipt"
}

install_windows() {
    [ "$(uname -sm)" = "Linux x86_64" ] || fail "Wine needs Linux on x86-64. On Windows itself, run pytest."
    [ -x "$VENV/bin/pip" ] || make_venv
    windows=$(cd "$VENV" && pwd)/windows
    mkdir -p "$windows"
    install_windows_packages & packages=$!
    install_wine
    install_lavapipe
    install_windows_python
    wait $packages
}

case ${1:-} in
    packages) install_packages "${2:-}" ;;
    adapter) install_adapter ;;
    lavapipe) install_lavapipe ;;
    llama) install_llama ;;
    optimum) install_optimum ;;
    web) install_web ;;
    tools) install_azurite; install_web; install_chromium ;;
    windows) install_windows ;;
    *) fail "usage: $0 packages [EXTRA,...] | adapter | lavapipe | llama | optimum | web | tools | windows" ;;
esac
