//go:build !linux

package disk

func syncData(file File) error { return file.Sync() }
