package layout

import (
	"fmt"
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

const module = "github.com/gregor/gregor/"

// layers lists the parts from the top. A part may import itself and the layers below its own.
var layers = [][]string{
	{"test"},
	{"tools"},
	{"broker", "consumer", "producer", "internal/localcluster"},
	{"internal/client", "internal/cluster", "internal/commitlog", "serde"},
	{"zkmeta"},
	{"internal/kafka"},
	{"internal/base"},
}

func partOf(pkg string) (part string, layer int, err error) {
	for layer, parts := range layers {
		if i := slices.IndexFunc(parts, func(part string) bool { return strings.HasPrefix(pkg+"/", part+"/") }); i >= 0 {
			return parts[i], layer, nil
		}
	}
	return "", 0, fmt.Errorf("%s is in no layer", pkg)
}

func checkImport(from, to string) error {
	fromPart, fromLayer, err := partOf(from)
	if err != nil {
		return err
	}
	toPart, toLayer, err := partOf(to)
	if err == nil && fromPart != toPart && toLayer <= fromLayer {
		return fmt.Errorf("%s imports %s, but %s is not below %s", from, to, toPart, fromPart)
	}
	return err
}

// imports maps each package to those of the module that it imports, on any system. Tests do not count.
func imports(t *testing.T) map[string][]string {
	root, everyFile := testenv.Root(t), build.Default
	everyFile.UseAllFiles = true
	found := map[string][]string{}
	testenv.Must(t, fs.WalkDir(os.DirFS(root), ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if entry.Name() == "testdata" || entry.Name() == ".git" {
			return fs.SkipDir
		}
		if sources, err := fs.Glob(os.DirFS(root), dir+"/*.go"); len(sources) == 0 {
			return err
		}
		pkg, err := everyFile.ImportDir(filepath.Join(root, dir), 0)
		found[dir] = nil
		for _, path := range pkg.Imports {
			if ours, isOurs := strings.CutPrefix(path, module); isOurs {
				found[dir] = append(found[dir], ours)
			}
		}
		return err
	}))
	return found
}

func TestImportsPointDown(t *testing.T) {
	all := imports(t)
	if !slices.Contains(all["tools/gregor"], "broker") {
		t.Fatalf("the imports were not found: %v", all)
	}
	for from, imported := range all {
		for _, to := range append(imported, from) {
			if err := checkImport(from, to); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestAnImportThatPointsUpOrSidewaysIsFound(t *testing.T) {
	for from, to := range map[string]string{
		"internal/client/route": "consumer", "producer": "broker", "internal/kafka/record": "zkmeta",
		"internal/base/wait": "internal/kafka", "tools/gregor": "test/testenv", "internal/commitlog": "internal/client/wire",
	} {
		testenv.WantError(t, checkImport(from, to), "is not below")
	}
	testenv.WantError(t, checkImport("internal/misc", "internal/misc"), "in no layer")
}
