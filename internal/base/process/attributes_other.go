//go:build !linux

package process

import "syscall"

// ChildAttributes puts a child in its own process group.
func ChildAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
