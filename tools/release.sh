#!/usr/bin/env bash
# Tags one version of the root module and of every contrib module.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1:-}
root=github.com/seawall-go/seawall
fail() { echo "release: $1" >&2; exit 1; }

[[ $version =~ ^v[01]\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(-[0-9A-Za-z.-]+)?$ ]] ||
  fail "'$version' is no v0 or v1 version; run: make release VERSION=v0.1.0"
[[ -z $(git status --porcelain) ]] || fail "the work tree has changes; commit them first"

tags=("$version")
for module in contrib/*/go.mod; do
  tags+=("${module%go.mod}$version")
done
[[ -z $(git tag --list "${tags[@]}") ]] || fail "$version is already tagged; choose a new version"

# Users ignore our replace lines, so a released module must require the root's tag.
for file in $(git ls-files '*/go.mod'); do
  for required in $(grep -oE "$root[a-z/]* v[0-9]" "$file" | cut -d' ' -f1); do
    go mod edit -require "$required@$version" "$file"
  done
done
git commit --quiet --all --message "Release $version"

for tag in "${tags[@]}"; do
  git tag --annotate --message "seawall $version" "$tag"
done

# Later commits go back to the placeholder version. If they kept this one, a
# contrib module from one of them would quietly get an older root than its own.
git revert --no-commit HEAD
git commit --quiet --message "Resume development after $version"

echo "Tagged. To publish: git push --atomic origin HEAD ${tags[*]}"
