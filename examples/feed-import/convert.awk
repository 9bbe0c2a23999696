# Turns sku,name,price rows into JSON, and fails if any row is bad. Only the name may be quoted.
function bad(why) { printf "line %d: %s\n", NR, why >"/dev/stderr"; faults++ }

BEGIN { FS = ","; printf "[" }
{ sub(/\r$/, "") }
NR == 1 { if ($0 !~ /sku,name,price$/) bad("the header is not sku,name,price"); next }
/^$/ { next }
{
	name = substr($0, length($1) + 2, length($0) - length($1) - length($NF) - 2)
	if (name ~ /^".*"$/) { name = substr(name, 2, length(name) - 2); gsub(/""/, "\"", name) }
	if ($1 !~ /^[A-Z]+-[0-9]+$/) bad("\"" $1 "\" is not a SKU")
	if (seen[$1]++) bad($1 " is there twice")
	if (name == "" || name ~ /[\001-\037]/) bad("the name is empty, or holds a control character")
	if ($NF !~ /^[0-9]+(\.[0-9][0-9]?)?$/ || $NF == 0) bad("\"" $NF "\" is not a price")
	gsub(/[\\"]/, "\\\\&", name)
	printf "%s\n  {\"sku\": \"%s\", \"name\": \"%s\", \"cents\": %.0f}", (rows++ ? "," : ""), $1, name, $NF * 100
}
END {
	print "\n]"
	if (!rows) bad("the feed has no products")
	printf "{\"products\": %d}\n", rows >ENVIRON["TRIPLANE_OUTPUT"]
	exit faults > 0
}
