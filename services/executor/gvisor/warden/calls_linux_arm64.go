package warden

import "golang.org/x/sys/unix"

var forks = []uint32{unix.SYS_CLONE}

func (r *registers) selector() *uint64 { return &r.Regs[8] }
func (r *registers) result() *uint64   { return &r.Regs[0] }

// arg cannot give the first argument, whose register gVisor has already taken for the result. So a program
// that is not listed is killed as it starts, instead of being refused.
func (r *registers) arg(i int) *uint64 { return &r.Regs[i] }
