package main

import (
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
)

func TestCopyingAndVerifyingZnodes(t *testing.T) {
	o, conn := startZnodes(t)
	zktest.Put(t, conn, "/brokers/topics/t", "{}")
	target := " --target-zookeeper " + zktest.Connect(t) + "/new"
	o.try("zk copy").wantFailure(t, exitUsage, "--target-zookeeper is required")
	o.try("zk copy --exclude /config"+target).wantFailure(t, exitUsage, "/config cannot be excluded")
	o.try("zk verify"+target).wantFailure(t, exitFailed, "the target", "chroot")

	o.do("zk copy"+target, "Verified 7 znodes")
	o.do("zk verify --output json"+target, `"znodes": 7`, `"differences": 0`)
	zktest.Put(t, conn, "/a/new", "")
	got := o.try("zk verify" + target)
	got.wantFailure(t, exitFailed, "differs")
	testenv.WantPhrases(t, got.stdout, "/a/new", "is missing")
	got = o.try("zk copy --output json" + target)
	got.wantFailure(t, exitFailed, "not empty")
	testenv.WantPhrases(t, got.stdout, `"error": "the target is not empty`)
}

func TestKeeperRefusesHalfAQuorumsFlags(t *testing.T) {
	voters := "1@" + testenv.FreeAddr(t)
	gregor(t, "", "keeper", "--voters", voters).wantFailure(t, exitUsage, "--node-id is required")
	gregor(t, "", "keeper", "--voters", voters, "--node-id", "1").wantFailure(t, exitUsage, "--dir is required")
	gregor(t, "", "keeper", "--voters", voters, "--node-id", "2", "--dir", t.TempDir()).wantFailure(t, exitUsage, "not among")
}
