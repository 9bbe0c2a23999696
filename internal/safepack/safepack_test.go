package safepack

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

type large struct {
	Name    string `json:"name,omitempty"`
	Padding [30]string
}

type inner struct {
	Inlined []large `json:"inlined"`
}

type document struct {
	inner
	Large    []large           `json:"large"`
	Pointers []*large          `json:"pointers"`
	Named    map[string]large  `json:"named"`
	Labels   map[string]string `json:"labels"`
	Renamed  []large           `json:"-" msgpack:"renamed"`
	Bytes    []byte            `json:"bytes"`
	Time     time.Time         `json:"time"`
	Child    *document         `json:"child"`
}

// field is a map with one key.
func field(key, value string) []byte {
	return slices.Concat([]byte{0x81, 0xa0 | byte(len(key))}, []byte(key), []byte(value))
}

// repeated is a list of n items.
func repeated(item string, n int) string {
	return string(binary.BigEndian.AppendUint32([]byte{0xdd}, uint32(n))) + strings.Repeat(item, n)
}

func allocated(do func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestWhatWouldCostTheDecoderDearIsRefusedUnread(t *testing.T) {
	for name, c := range map[string]struct {
		data []byte
		why  string
	}{
		"nothing":                   {nil, "cut short"},
		"a long list":               {field("large", "\xdd\x00\x01\x00\x00"), "declares a length"},
		"a long map":                {field("labels", "\xdf\x00\x0f\x00\x00"), "declares a length"},
		"long bytes":                {field("bytes", "\xc6\x04\x00\x00\x00"), "declares a length"},
		"half a length":             {field("bytes", "\xc6\x04"), "cut short"},
		"depth in an unknown field": {field("other", strings.Repeat("\x91", 100_000)+"\xc0"), "nested more than 64"},
		"depth in a known field":    {[]byte(strings.Repeat(string(field("child", "")), 10_000) + "\xc0"), "nested more than 64"},
		"empty structs":             {field("large", repeated("\x80", 10_000)), "far more memory"},
		"nil structs":               {field("large", repeated("\xc0", 10_000)), "far more memory"},
		"items of another type":     {field("large", repeated("\x01", 10_000)), "far more memory"},
		"pointers":                  {field("pointers", repeated("\x80", 10_000)), "far more memory"},
		"an inlined field":          {field("inlined", repeated("\x80", 10_000)), "far more memory"},
		"a renamed field":           {field("renamed", repeated("\x80", 10_000)), "far more memory"},
		"a map of structs":          {field("named", "\xde\x27\x10"+strings.Repeat("\xa0\x80", 10_000)), "far more memory"},
		"a map inside a timestamp":  {field("labels", "\xd7\xff\xdf\x00\x0f\x00\x00\x00\x00\x00"), "wrong type"},
		"a struct as a list":        {field("child", "\x91\xc0"), "wrong type"},
		"an unused code":            {field("other", "\xc1"), "not a code"},
		"two documents":             {[]byte("\x80\x80"), "after its end"},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			cost := allocated(func() { err = Unmarshal(c.data, new(document)) })
			require.ErrorContains(t, err, c.why)
			assert.Less(t, cost, 64<<10)
		})
	}
}

func TestTheLimitsAreExact(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("\x91", depth-1) + "\x90") }
	require.NoError(t, check(nested(MaxDepth), skipped))
	require.Error(t, check(nested(MaxDepth+1), skipped))

	data := make([]byte, MaxSize+1)
	copy(data, binary.BigEndian.AppendUint32([]byte{0xc6}, MaxSize-5))
	require.NoError(t, check(data[:MaxSize], skipped))
	require.ErrorContains(t, check(data, skipped), "larger than 64 MiB")
}

func TestTheCheckAllocatesNothing(t *testing.T) {
	data := field("large", repeated(string(field("name", "\xa1a")), 100))
	require.Zero(t, testing.AllocsPerRun(10, func() { _ = check(data, shapeFor[document]()) }))
}

func TestJSONSaysWhatTheMsgpackSaid(t *testing.T) {
	for data, want := range map[string]string{
		"\x7f": "127", "\xe0": "-32", "\xcc\xff": "255", "\xd0\x80": "-128", "\xd1\x00\x80": "128", "\xd2\xff\xff\xff\xfe": "-2",
		"\xcf\xff\xff\xff\xff\xff\xff\xff\xff": "18446744073709551615",
		"\xd3\x80\x00\x00\x00\x00\x00\x00\x00": "-9223372036854775808",
		"\xcf\x00\x20\x00\x00\x00\x00\x00\x01": "9007199254740993",
		"\xca\x3d\xcc\xcc\xcd":                 "0.1",
		packed(t, 2.0):                         "2.0",
		packed(t, 12345678.5):                  "12345678.5",
		packed(t, 1e300):                       "1e+300",
		packed(t, "a && b >\"é\"\n\x00"):       `"a && b >\"é\"\n\u0000"`,
		"\x94\xc0\xc2\xc3\x90":                 "[null,false,true,[]]",
		"\x82\xa1b\x01\xa1a\x80":               `{"b":1,"a":{}}`,
	} {
		text, err := ToJSON([]byte(data))
		require.NoError(t, err, "%x", data)
		assert.Equal(t, want, string(text))
	}
}

func TestWhatJSONCannotSayIsRefusedByName(t *testing.T) {
	for value, why := range map[string]string{
		"\xc4\x01a":              "is binary data",
		packed(t, time.Now()):    "is an extension type",
		packed(t, math.NaN()):    "is NaN",
		packed(t, math.Inf(-1)):  "is -Inf",
		"\xa1\xff":               "has text that is not UTF-8",
		"\x81\xa1\xff\x01":       "has text that is not UTF-8",
		"\x81\x01\x01":           "has a key that is not a string",
		"\x81\xc4\x01a\x01":      "has a key that is not a string",
		"\x82\xa1a\x01\xa1a\x02": `has the key "a" twice`,
	} {
		_, err := ToJSON(field("job", string(field("steps", "\x92\x80"+value))))
		assert.ErrorContains(t, err, "job.steps[1]: "+why)
	}
}

func TestAFieldIsFoundInADocumentThatIsRefused(t *testing.T) {
	deep := strings.Repeat("\x91", 10_000) + "\xc0"
	for data, want := range map[string]string{
		"\x82\xa3job" + deep + "\xa2id\xa1r":        "r",
		"\x82" + deep + "\x01\xa2id\x2a":            "42",
		"\x82\xa2id\xa1r\xa3job\xdd\xff\xff\xff":    "r",
		"\x81\xa3job\x81\xa2id\xa1r":                "",
		"\x82\xa3job\xdb\x00\xff\x00\x00\xa2id\x01": "",
		"\x92\xa2id\xa1r":                           "",
	} {
		assert.Equal(t, want, Field([]byte(data), "id"), "%.40x", data)
	}
}

func packed[T any](t testing.TB, value T) string {
	data, err := msgpack.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

// FuzzDocument holds the walk to the decoder: they agree on where a document ends, and what the walk passes
// costs no more than it promises.
func FuzzDocument(f *testing.F) {
	f.Add([]byte(packed(f, document{Large: []large{{Name: "a"}}, Labels: map[string]string{"k": "v"}, Time: time.Unix(1, 1), Child: &document{}})))
	f.Add(field("large", repeated("\x80", 400)))
	f.Add(field("labels", "\xd7\xff\xdf\x00\x0f\x00\x00\x00\x00\x00"))
	f.Add(field("id", "\x94\xca\x3d\xcc\xcc\xcd\xd1\x80\x00\xc3\xa1a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		Field(data, "id")
		if text, err := ToJSON(data); err == nil {
			require.True(t, json.Valid(text), "%s", text)
		}
		if check(data, skipped) == nil {
			rest := bytes.NewReader(data)
			require.NoError(t, msgpack.NewDecoder(rest).Skip())
			require.Zero(t, rest.Len())
		}
		// The decoder makes each slice twice, and a map has room to spare.
		cost := allocated(func() { _ = Unmarshal(data, new(document)) })
		require.Less(t, cost, 8*(memoryFloor+memoryPerByte*len(data)))
	})
}
