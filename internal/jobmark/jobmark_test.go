package jobmark

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func certificate(t testing.TB, name string) (der, text string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true}
	raw, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	return string(raw), strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: raw})))
}

func TestMarksAreErasedWhereverTheyLieAndNothingElseIs(t *testing.T) {
	der, text := certificate(t, Authority+"ABCDEFGH")
	otherDER, otherText := certificate(t, "A public root")
	dos := strings.ReplaceAll(text, "\n", "\r\n")
	rest := otherText + otherDER + Placeholder + "is how one begins, and " + Authority + pemBegin
	for mark, want := range map[string]string{
		Placeholder + rand.Text(): "removed-with-its-job" + strings.Repeat("-", 27),
		text:                      strings.Repeat("\n", len(text)),
		dos:                       strings.Repeat("\n", len(dos)),
		der:                       strings.Repeat("\x00", len(der)),
		"":                        "",
	} {
		for _, at := range []int{0, chunk - longest - 10, chunk - len(mark), chunk - len(mark) + 1, chunk - 10, 2*chunk - longest - 10} {
			lead := strings.Repeat(".", at)
			r := Erase(iotest.HalfReader(strings.NewReader(lead + mark + rest)))
			got, err := io.ReadAll(r)
			require.NoError(t, err)
			require.Equal(t, want+rest, strings.TrimPrefix(string(got), lead), "at %d", at)
			require.Equal(t, mark != "", r.Found())
		}
	}
}

func TestAReadErrorIsNoEnd(t *testing.T) {
	_, err := io.ReadAll(Erase(io.MultiReader(strings.NewReader("some"), iotest.ErrReader(io.ErrUnexpectedEOF))))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

// FuzzErase moves a text across the end of a chunk, which must not change what becomes of it.
func FuzzErase(f *testing.F) {
	der, text := certificate(f, Authority+"ABCDEFGH")
	for _, mark := range []string{der, text, Placeholder + rand.Text()} {
		f.Add(mark+" and "+mark, uint16(100))
	}
	placeholder := regexp.MustCompile(Placeholder + "[A-Z2-7]{26}")
	f.Fuzz(func(t *testing.T, text string, overlap uint16) {
		erase := func(lead int) string {
			r := Erase(strings.NewReader(strings.Repeat(".", lead) + text))
			got, err := io.ReadAll(r)
			require.NoError(t, err)
			require.Len(t, got, lead+len(text))
			require.Equal(t, string(got[lead:]) != text, r.Found())
			return string(got[lead:])
		}
		erased := erase(0)
		require.NotRegexp(t, placeholder, erased)
		require.Equal(t, erased, erase(chunk-int(overlap)%(2*longest)))
	})
}
