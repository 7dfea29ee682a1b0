#!/bin/sh
# Fail a CI job if two tokenizers split a corpus differently, and keep the reports either way.
# Usage: gate_ci.sh REFERENCE CANDIDATE CORPUS
set -eu

exec mldiff tokens "$1" "$2" --corpus "$3" --require 'diff_count<=0' \
    -o - -o tokens.html -o tokens.json -o tokens.md
