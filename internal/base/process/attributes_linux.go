package process

import "syscall"

// ChildAttributes puts a child in its own process group, and ends it if its parent dies.
func ChildAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
