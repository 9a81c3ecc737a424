package broker

import "github.com/gregor/gregor/internal/commitlog/disk"

// UseDisk keeps the logs on another disk than the machine's.
func (c *Config) UseDisk(d disk.Disk) { c.disk = d }
