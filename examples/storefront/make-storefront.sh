#!/bin/sh
# Makes storefront.git, a repository with a failing test, and prints its commit.
set -eu
cd "$(dirname "$0")"
shop() { git --git-dir=storefront.git --work-tree=../fix-test/shop "$@"; }
if [ ! -d storefront.git ]; then
	git init --quiet --bare storefront.git
	shop add --all
	shop -c user.name=demo -c user.email=demo@example.com -c commit.gpgsign=false commit --quiet --message "Add prices"
fi
shop rev-parse HEAD
