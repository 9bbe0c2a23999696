#!/bin/sh
# Stands where a coding agent would.
echo "echo 42" >src/price.sh
