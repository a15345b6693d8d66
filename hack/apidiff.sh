#!/usr/bin/env bash
# Fails if a public package under pkg/ has changed in a way that would break a
# program written against the release. It never changes the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/env.sh

# The latest release. Move this with each new one.
released=d4b22cabf948d0b46a57d0e91fbf353e8fd304de

if ! git cat-file -e "$released^{commit}" 2>/dev/null; then
  cat >&2 <<MESSAGE
The Go API cannot be checked: the released commit $released is not here.
In a shallow clone, run: git fetch --unshallow
Outside a clone of the repository, make one and run this there.
MESSAGE
  exit 1
fi

hack/build.sh tool apidiff
apidiff=$PWD/.cache/bin/apidiff
# apidiff -m loads every package below this path at once, and skips internal ones.
public=$(go list -m)/pkg

# The released API is read only once for each version of Go.
saved=$PWD/.cache/released-api-$released-$(go env GOVERSION)
if [[ ! -f $saved ]]; then
  copy=$(mktemp -d)
  trap 'rm -rf "$copy" "$saved.$$"' EXIT
  git archive "$released" | tar -x -C "$copy"
  (cd "$copy" && "$apidiff" -m -w "$saved.$$" "$public")
  mv "$saved.$$" "$saved"
fi

# apidiff exits with 0 whatever changes it finds.
changes=$("$apidiff" -m -incompatible "$saved" "$public")
if [[ -n $changes ]]; then
  echo "$changes" >&2
  echo "These changes break the released Go API. Keep the old names working, and add new ones beside them." >&2
  exit 1
fi
echo "The released Go API is intact."
