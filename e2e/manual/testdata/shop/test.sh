#!/bin/sh
test "$(sh src/price.sh)" -gt 0
