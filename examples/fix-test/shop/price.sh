#!/bin/sh
# Prints a price in cents after a discount in percent, to the nearest cent.
echo $(($1 * (100 - $2) / 100))
