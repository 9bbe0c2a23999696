package contract

import "strings"

// Character classes, in place of regular expressions that every process would compile at start.
const (
	digits       = "0123456789"
	lowerHex     = digits + "abcdef"
	lowerLetters = "abcdefghijklmnopqrstuvwxyz"
	letters      = lowerLetters + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alphanumeric = letters + digits
)

// madeOf reports whether s is not empty and has only characters of the set.
func madeOf(s, set string) bool { return s != "" && strings.Trim(s, set) == "" }

func isDigits(s string) bool { return madeOf(s, digits) }

// isDecimal accepts digits, with or without a fraction.
func isDecimal(s string) bool {
	whole, fraction, found := strings.Cut(s, ".")
	return isDigits(whole) && (!found || isDigits(fraction))
}

func isDigest(s string) bool {
	sum, found := strings.CutPrefix(s, "sha256:")
	return found && len(sum) == 64 && madeOf(sum, lowerHex)
}

// isCommitID accepts a commit id as short as git prints it. A shorter word is more likely a tag.
func isCommitID(s string) bool {
	return len(s) >= 7 && len(s) <= 64 && madeOf(strings.ToLower(s), lowerHex)
}

// under reports whether a clean absolute path is the folder or lies in it.
func under(path, folder string) bool {
	return path == folder || folder == "/" || strings.HasPrefix(path, folder+"/")
}
