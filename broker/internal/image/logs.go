package image

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
)

// lastLogDir is a volume of the image, so it serves when the compose file mounts none.
const lastLogDir = "/var/lib/kafka/data"

// logDirs are where compose files keep the logs, in the order in which a new broker tries them.
var logDirs = []string{
	"/bitnami/kafka/data", "/tmp/kafka-logs", "/tmp/kraft-combined-logs", "/var/lib/kafka/kafka-logs", "/kafka/kafka-logs", "/data/logs",
}

// chooseLogDir keeps to logs that exist, or else a new mount would start the broker empty, and under another id.
func (c Container) chooseLogDir() (dir string, warnings []string, err error) {
	fresh := lastLogDir
	if i := slices.IndexFunc(logDirs, c.isOnChosenVolume); i >= 0 {
		fresh = logDirs[i]
	}
	wurstmeisters := "/kafka/kafka-logs-" + c.Getenv("HOSTNAME")
	used := slices.DeleteFunc(slices.Concat(logDirs, []string{wurstmeisters, lastLogDir}), func(dir string) bool { return !c.holdsLogs(dir) })
	switch {
	case len(used) == 0:
		return fresh, nil, nil
	case len(used) > 1:
		return "", nil, fmt.Errorf("there are logs in %s: name this broker's in KAFKA_LOG_DIRS", strings.Join(used, " and "))
	case fresh != lastLogDir && !c.isOnChosenVolume(used[0]):
		warnings = []string{fmt.Sprintf("log.dirs: the logs stay in %s; if the volume of %s is meant for them, stop the broker and move them there", used[0], fresh)}
	}
	return used[0], warnings, nil
}

// holdsLogs counts the metadata log too, which is all that a controller node has.
func (c Container) holdsLogs(dir string) bool {
	return slices.ContainsFunc([]string{format.MetaFile, kafka.MetadataDir}, func(name string) bool {
		_, err := os.Stat(filepath.Join(c.Root, dir, name))
		return err == nil
	})
}

func (c Container) isOnVolume(dir string) bool { return c.mountOf(dir) != "/" }

// isOnChosenVolume leaves out the image's own volumes, which may be anonymous.
func (c Container) isOnChosenVolume(dir string) bool {
	return !slices.Contains([]string{"/", "/tmp", lastLogDir}, c.mountOf(dir))
}

func (c Container) mountOf(dir string) string {
	nearest := "/"
	for _, point := range c.MountPoints {
		if len(point) > len(nearest) && strings.HasPrefix(filepath.Clean(dir)+"/", point+"/") {
			nearest = point
		}
	}
	return nearest
}
