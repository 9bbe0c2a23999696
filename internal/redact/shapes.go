package redact

import "sync"

const (
	// A key's lines may be broken for real, or by escapes inside a string, or be lines of a patch.
	keyBreak = `(?:\s|\\[rn]|\n[-+])+`
	keyLabel = `[A-Z ]{0,12}PRIVATE KEY(?: BLOCK)?-----`
	keyText  = `[A-Za-z0-9+/=]`
)

// shapes lists tokens that their issuers made recognisable. Each has a fixed prefix and a long
// body, so that no word, hash or identifier matches. A short prefix must start a word.
var shapes = [...]struct{ name, pattern string }{
	{"anthropic-key", `sk-ant-[a-z]{2,8}\d\d-[\w-]{32,}`},
	{"aws-access-key", `\b(?:AKIA|ASIA)[A-Z2-7]{16}\b`},
	{"github-token", `gh[pousr]_[A-Za-z0-9]{36,}|github_pat_[A-Za-z0-9]{22}_\w{40,}`},
	{"gitlab-token", `gl(?:pat|dt|rt|ptt)-[\w-]{20,}(?:\.[\w-]{2,})*`},
	{"google-key", `\bAIza[\w-]{35,}|ya29\.[\w.-]{48,}`},
	{"huggingface-token", `\bhf_[A-Za-z]{34}\b`},
	{"jwt", `eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{16,}`},
	{"npm-token", `npm_[A-Za-z0-9]{36}\b`},
	{"openai-key", `\bsk-(?:(?:proj|svcacct|admin)-[\w-]{40,}|[A-Za-z0-9]{48}\b)`},
	{"private-key", `-----BEGIN ` + keyLabel +
		`(?:` + keyBreak + `(?:Proc-Type|DEK-Info|Version|Comment): [^\r\n\\]*)*` +
		`(?:` + keyBreak + keyText + `{32,})+` +
		`(?:(?:` + keyBreak + keyText + `+){0,2}` + keyBreak + `-----END ` + keyLabel + `)?`},
	{"pypi-token", `pypi-AgE[\w-]{50,}`},
	{"sendgrid-key", `\bSG\.[\w-]{22}\.[\w-]{43}`},
	{"slack-token", `xox[abeprs]-\d{8,}-[A-Za-z0-9-]{16,}`},
	{"stripe-key", `\b[sr]k_(?:live|test)_[A-Za-z0-9]{24,}`},
}

var shapeRules = sync.OnceValue(func() []*rule {
	rules := make([]*rule, len(shapes))
	for i, shape := range shapes {
		rules[i] = newRule(tokenShape, shape.name, parse(shape.pattern))
	}
	return rules
})
