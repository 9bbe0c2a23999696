//go:build !linux

package gateway

import "net"

func unpace(net.Conn) {}

func waiting(net.Conn) int { return 0 }
