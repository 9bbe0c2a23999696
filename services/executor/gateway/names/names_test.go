package names_test

import (
	"net/netip"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/triplane-run/triplane/services/executor/gateway/names"
)

func TestTableIsBoundedAndStable(t *testing.T) {
	var table names.Table
	given := map[netip.Addr]string{}
	for _, allowed := range []bool{false, true} {
		for i := range 20_000 {
			name := strconv.FormatBool(allowed) + strconv.Itoa(i)
			if addr, ok := table.Assign(name, allowed); ok {
				given[addr] = name
			}
		}
	}
	require.Len(t, given, 4096+16384)
	for addr, name := range given {
		again, _ := table.Assign(name, true)
		back, _ := table.Name(addr)
		require.Equal(t, addr, again)
		require.Equal(t, name, back)
		require.True(t, names.Range().Contains(addr) && addr.As4()[3] != 0 && addr.As4()[3] != 255, addr)
	}
}

func FuzzQuery(f *testing.F) {
	f.Add([]byte("\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03api\x04test\x00\x00\x01\x00\x01"))
	f.Add([]byte("\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		query, ok := names.ParseQuery(packet)
		if !ok {
			return
		}
		answer := query.Answer(names.Range().Addr())
		var m dnsmessage.Message
		require.NoError(t, m.Unpack(answer))
		require.Equal(t, packet[:2], answer[:2])
		require.LessOrEqual(t, len(answer), 512)
		_, isQuery := names.ParseQuery(answer)
		require.False(t, isQuery)
	})
}
