package warden

import "golang.org/x/sys/unix"

var forks = []uint32{unix.SYS_CLONE, unix.SYS_FORK, unix.SYS_VFORK}

func (r *registers) selector() *uint64 { return &r.Orig_rax }
func (r *registers) result() *uint64   { return &r.Rax }
func (r *registers) arg(i int) *uint64 { return []*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10}[i] }
