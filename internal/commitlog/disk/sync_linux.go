package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func syncData(file File) error {
	osFile, isOSFile := file.(*os.File)
	if !isOSFile {
		return file.Sync()
	}
	for {
		err := unix.Fdatasync(int(osFile.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: "fdatasync", Path: osFile.Name(), Err: err}
		}
	}
}
