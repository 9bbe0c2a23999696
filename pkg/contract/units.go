package contract

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// Duration is written like 30s, 5m, 2h or 7d.
type Duration time.Duration

const day = 24 * time.Hour

// ParseDuration reads what time.ParseDuration does, and days before that. It refuses a negative one.
func ParseDuration(s string) (Duration, error) {
	bad := Problem{Message: quote(s) + " is not a duration", Fix: "write it like 30s, 5m, 1h30m or 7d"}
	text := strings.ReplaceAll(s, " ", "")
	if text == "" || strings.ContainsAny(text, "+-") || splitsNumber(s) {
		return 0, bad
	}
	var days time.Duration
	if count, rest, found := strings.Cut(text, "d"); found {
		hours, err := time.ParseDuration(count + "h")
		if err != nil || !isDecimal(count) || hours > math.MaxInt64/24 {
			return 0, bad
		}
		days, text = 24*hours, "0s"+rest
	}
	d, err := time.ParseDuration(text)
	if err != nil || days+d < 0 {
		return 0, bad
	}
	return Duration(days + d), nil
}

// splitsNumber reports whether a space stands between digits, as in "1 30m".
func splitsNumber(s string) bool {
	words := strings.Fields(s)
	for i := 1; i < len(words); i++ {
		if before := words[i-1]; isDigits(before[len(before)-1:]) && isDigits(words[i][:1]) {
			return true
		}
	}
	return false
}

// String writes the duration exactly, leaving out units that are zero.
func (d Duration) String() string {
	rest, text := time.Duration(d), ""
	for _, unit := range []struct {
		name   string
		length time.Duration
	}{{"d", day}, {"h", time.Hour}, {"m", time.Minute}} {
		if rest >= unit.length {
			text += strconv.FormatInt(int64(rest/unit.length), 10) + unit.name
			rest %= unit.length
		}
	}
	if rest != 0 || text == "" {
		text += rest.String()
	}
	return text
}

// Size is a number of bytes, written like 512MiB.
type Size int64

// Units of Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

var sizeUnits = []struct {
	name  string
	bytes Size
}{
	{"TiB", TiB}, {"TB", 1e12}, {"GiB", GiB}, {"GB", 1e9},
	{"MiB", MiB}, {"MB", 1e6}, {"KiB", KiB}, {"kB", 1e3}, {"B", 1},
}

// ParseSize reads a number and a unit, binary (MiB, Mi) or decimal (MB), in any case. It refuses 512
// and 512M, which tools read in different ways.
func ParseSize(s string) (Size, error) {
	const longest = 32
	text := strings.TrimSpace(s)
	if text == "0" {
		return 0, nil
	}
	name := strings.TrimLeft(text, digits+".")
	number := text[:len(text)-len(name)]
	if name = strings.TrimSpace(name); strings.HasSuffix(name, "i") {
		name += "B"
	}
	for _, unit := range sizeUnits {
		if !strings.EqualFold(name, unit.name) || !isDecimal(number) || len(number) > longest {
			continue
		}
		exact, _ := new(big.Rat).SetString(number)
		exact.Mul(exact, big.NewRat(int64(unit.bytes), 1))
		if bytes := new(big.Int).Quo(exact.Num(), exact.Denom()); bytes.IsInt64() {
			return Size(bytes.Int64()), nil
		}
	}
	return 0, Problem{Message: quote(s) + " is not a size", Fix: "write it like 512MiB, 1.5GiB or 100MB"}
}

// String writes the size exactly, in the largest unit that divides it.
func (s Size) String() string {
	for _, unit := range sizeUnits {
		if s != 0 && s%unit.bytes == 0 {
			return strconv.FormatInt(int64(s/unit.bytes), 10) + unit.name
		}
	}
	return "0B"
}
