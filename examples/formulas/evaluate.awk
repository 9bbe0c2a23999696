# Prices each order with the customer's formulas.
BEGIN { FS = ","; print "order,total" }
NR > 1 {
	total = int($2 * $3 - discount($2, $3) + shipping($2, $3) + 0.5)
	print $1 "," total
	sum += total
}
END { printf "{\"orders\": %d, \"cents\": %d}\n", NR - 1, sum >ENVIRON["TRIPLANE_OUTPUT"] }
