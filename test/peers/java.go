package peers

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

// Release is a release of Apache Kafka: its broker, tools and clients.
type Release string

// The releases that .ci/peers/pom.xml names.
const (
	Kafka08   Release = "kafka-0.8" // 0.8.2.2, with the Scala clients.
	Kafka09   Release = "kafka-0.9"
	Kafka010  Release = "kafka-0.10.0"
	Kafka0102 Release = "kafka-0.10.2"
	Kafka011  Release = "kafka-0.11"
	Kafka11   Release = "kafka-1.1"
	Kafka28   Release = "kafka-2.8"
	Kafka39   Release = "kafka-3.9" // The last with ZooKeeper; has Kafka Streams too.
	Kafka4    Release = "kafka-4"
)

// Releases lists them, oldest first.
var Releases = []Release{Kafka08, Kafka09, Kafka010, Kafka0102, Kafka011, Kafka11, Kafka28, Kafka39, Kafka4}

// Before reports whether r is older than other.
func (r Release) Before(other Release) bool {
	return slices.Index(Releases, r) < slices.Index(Releases, other)
}

// quickJVM trades peak speed for a quick and cheap start.
var quickJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xshare:auto", "-Xmx768m"}

const log4jWarningsToStderr = `log4j.rootLogger=WARN, stderr
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.Target=System.err
log4j.appender.stderr.layout=org.apache.log4j.PatternLayout
log4j.appender.stderr.layout.ConversionPattern=%d %p %m (%c)%n
`

// Java prepares a run of one of the release's main classes, such as a tool.
func (r Release) Java(t testing.TB, class string, args ...string) *exec.Cmd {
	t.Helper()
	return Program{release: r, classPath: r.jars(t)}.Command(t, class, args...)
}

// JavaWith is Java with the JVM's flags given, for a program whose speed matters.
func (r Release) JavaWith(t testing.TB, jvmFlags []string, class string, args ...string) *exec.Cmd {
	t.Helper()
	return Program{release: r, classPath: r.jars(t)}.command(t, jvmFlags, class, args...)
}

// Program is Java source compiled against a release.
type Program struct {
	release   Release
	classPath string
}

// Compile builds Java source files against the release.
func (r Release) Compile(t testing.TB, sources ...string) Program {
	t.Helper()
	return r.compile(t, r.jars(t), sources)
}

// Framework is a program that runs on Java 8 and brings its own Kafka client.
type Framework string

// The frameworks that .ci/peers/pom.xml names.
const (
	Spark Framework = "spark"
	Storm Framework = "storm" // With its spout for Kafka 0.8.
)

// Compile builds Java source files against the framework.
func (f Framework) Compile(t testing.TB, sources ...string) Program {
	t.Helper()
	return Kafka08.compile(t, filepath.Join(installed(t, string(f)), "*"), sources)
}

// FileConnectors is a plugin.path for Kafka4's Connect, with the connectors that read and write files.
func FileConnectors(t testing.TB) string {
	t.Helper()
	return installed(t, "connect-file")
}

// compile uses the JDK that the release runs on.
func (r Release) compile(t testing.TB, jars string, sources []string) Program {
	t.Helper()
	classes := t.TempDir()
	args := []string{"-nowarn", "-proc:none", "-encoding", "UTF-8", "-cp", jars, "-d", classes}
	for _, flag := range quickJVM {
		args = append(args, "-J"+flag)
	}
	Output(t, Command(t, r.jdkTool(t, "javac"), append(args, sources...)...))
	return Program{release: r, classPath: classes + string(os.PathListSeparator) + jars}
}

// Command prepares a run of one of the program's classes. Warnings are logged to standard error.
func (p Program) Command(t testing.TB, class string, args ...string) *exec.Cmd {
	t.Helper()
	return p.command(t, quickJVM, class, args...)
}

func (p Program) command(t testing.TB, jvmFlags []string, class string, args ...string) *exec.Cmd {
	t.Helper()
	return Command(t, p.release.jdkTool(t, "java"), slices.Concat(jvmFlags, []string{
		"-Dlog4j.configuration=file:" + testenv.WriteFile(t, "log4j.properties", log4jWarningsToStderr),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dfile.encoding=UTF-8",
		"-Djava.io.tmpdir=" + t.TempDir(), // Codecs unpack native libraries there.
		"-cp", p.classPath, class,
	}, args)...)
}

func (r Release) jars(t testing.TB) string {
	t.Helper()
	return filepath.Join(installed(t, string(r)), "*")
}

func (r Release) jdkTool(t testing.TB, name string) string {
	t.Helper()
	if r.Before(Kafka28) {
		return installed(t, "java8/bin/"+name)
	}
	return name
}
