//go:build !linux

package gateway

import "net"

func splice(_, _ *net.TCPConn, _ func() bool) (bool, error) { return false, nil }
