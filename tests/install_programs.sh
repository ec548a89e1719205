#!/bin/sh
# Install the programs that the tests drive, where apt can; otherwise say what to install.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }

missing=""
has chromium || has chromium-browser || has google-chrome || [ -n "${DASH_TEST_CHROMEPATH:-}" ] || missing="$missing chromium"
has chromedriver || missing="$missing chromium-driver"
has initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || missing="$missing postgresql"
[ -n "$missing" ] || exit 0

as_root=""
[ "$(id -u)" = 0 ] || as_root="sudo"
if has apt-get && $as_root apt-get update -qq &&
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null; then
    exit 0
fi
echo "The tests need these programs on PATH:$missing. Install them with your package manager, then run 'make test' again." >&2
exit 1
