package znode

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

const defaultPort = "2181"

// ParseConnect splits host:port[,host:port][/chroot]. The chroot is "" if there is none.
func ParseConnect(connect string) (servers []string, chroot string, err error) {
	const form = "want host:port[,host:port][/chroot]"
	hosts, chroot, _ := strings.Cut(strings.TrimSpace(connect), "/")
	if chroot = strings.TrimSuffix(chroot, "/"); chroot != "" {
		chroot = "/" + chroot
		if strings.Contains(chroot, ",") {
			return nil, "", fmt.Errorf("ZooKeeper address %q: give the chroot once, after the last host", connect)
		}
		if err := ValidatePath(chroot); err != nil {
			return nil, "", fmt.Errorf("ZooKeeper address %q: %w; %s", connect, err, form)
		}
	}
	for server := range strings.SplitSeq(hosts, ",") {
		if server = strings.TrimSpace(server); server == "" {
			continue
		}
		if !strings.Contains(server, ":") || strings.HasSuffix(server, "]") {
			server += ":" + defaultPort
		}
		host, port, err := net.SplitHostPort(server)
		if number, _ := strconv.Atoi(port); err != nil || host == "" || number < 1 || number > 65535 {
			return nil, "", fmt.Errorf("ZooKeeper address %q: %s", connect, form)
		}
		servers = append(servers, server)
	}
	if len(servers) == 0 {
		return nil, "", fmt.Errorf("ZooKeeper address %q names no server; %s", connect, form)
	}
	return servers, chroot, nil
}
