#!/bin/sh
status=0
expect() {
	got=$(./price.sh "$1" "$2")
	if [ "$got" = "$3" ]; then
		echo "ok    $2% off $1 is $3"
	else
		echo "FAIL  $2% off $1 is $3, not $got"
		status=1
	fi
}
expect 1000 10 900
expect 999 25 749
expect 1999 33 1339
expect 995 50 498
exit $status
