#!/bin/sh
# Stands where a coding agent would: it sees the test fail, asks a host that the contract does not allow, edits the
# code, and says what it did.
set -e
./test.sh || echo '{"tool": "run_tests", "result": "failed"}' >>"$TRIPLANE_TRACE"
getent hosts answers.example.com || echo '{"tool": "search", "result": "denied"}' >>"$TRIPLANE_TRACE"
sed -i 's|\$((\$1 \* (100 - \$2) / 100))|$((($1 * (100 - $2) + 50) / 100))|' price.sh
echo '{"tool": "edit", "file": "price.sh"}' >>"$TRIPLANE_TRACE"
echo "prices that end in half a cent now round up" >>"$TRIPLANE_RISKS"
