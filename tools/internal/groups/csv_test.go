package groups

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

var (
	haha0 = kafka.TopicPartition{Topic: "haha"}
	haha1 = kafka.TopicPartition{Topic: "haha", Partition: 1}

	anyLine = cmpopts.IgnoreFields(Row{}, "Line")
)

var savedForms = map[string]string{
	"Kafka's":               "haha,0,40\nhaha,1,0\n",
	"no last newline":       "haha,0,40\nhaha,1,0",
	"Windows":               "\ufeffhaha,0,40\r\nhaha,1,0\r\n",
	"old Mac":               "haha,0,40\rhaha,1,0\r",
	"UTF-16":                "\xff\xfe" + strings.Join(strings.Split("haha\t0\t40\nhaha\t1\t0\n", ""), "\x00") + "\x00",
	"header":                "topic,partition,offset\nhaha,0,40\nhaha,1,0\n",
	"header in other words": "New Offset;Topic Name;Partition ID\n40;haha;0\n0;haha;1\n",
	"blank lines, spaces":   "\n  \n haha , 0 ,\t40 \n\n \t\nhaha,1,0\n\n",
	"spreadsheet":           "sep=;\n\"haha\";\"0\";\"40\";;\n;;;;\nhaha;1;0;;\n",
	"a line repeated":       "haha,0,40\nhaha,1,0\nhaha,0,40\n",
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	want := []Row{{TopicPartition: haha0, Offset: 40}, {TopicPartition: haha1}}
	for name, text := range savedForms {
		got, err := ReadCSV(testenv.WriteFile(t, "offsets.csv", text))
		if diff := cmp.Diff(want, got, anyLine); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestABadLineIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"haha,0,1\n\nhaha,1,abc":        `line 3: offset "abc"`,
		"haha,zero,many\nhaha,1,1":      `line 1: partition "zero"`,
		"haha,0,-1":                     `line 1: offset "-1"`,
		"sep=;\nhaha;0;1,23E+11":        `line 2: offset "1,23E+11"`,
		"haha,0,1\nhaha,1,1,000":        "line 2: it has 4 fields",
		"haha,0,1\nhaha,1":              "line 2: it has 2 fields",
		"haha,0,1\n../x,1,1":            "line 2: topic name",
		"haha,0,1\n\"haha,1,1\nx,1,1":   "line 2: extraneous or missing",
		"haha,0,1\nhaha,0,2":            "line 2: it gives haha-0 offset 2, and line 1 gave it 1",
		"g,haha,0,1\n,haha,1,1":         "line 2: its group is empty",
		"haha,4294967296,1":             "line 1: partition",
		"topic,partition,offset\n \n\n": "no offsets",
	} {
		if rows, err := ParseCSV(text); rows != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, %v; want %s", text, rows, err, want)
		}
	}
}

func FuzzCSV(f *testing.F) {
	for _, text := range savedForms {
		f.Add(text)
	}
	f.Add("\" a,\"\"b \",haha,0,1\n消费,haha,0,2\n")
	f.Fuzz(func(t *testing.T, text string) {
		rows, err := ParseCSV(text)
		if err != nil {
			return
		}
		var written strings.Builder
		testenv.Must(t, WriteCSV(&written, rows))
		again, err := ParseCSV(written.String())
		if diff := cmp.Diff(rows, again, anyLine); err != nil || diff != "" {
			t.Fatalf("%q: %v (-before +after):\n%s", written.String(), err, diff)
		}
	})
}

func TestNumbersAsSpreadsheetsWriteThem(t *testing.T) {
	for field, want := range map[string]int64{"0E+00": 0, "4E+01": 40, "4.10E+01": 41, "1.234567e6": 1234567, "40.0": 40} {
		row, err := NewRow("g", "t", "0", field)
		testenv.Must(t, err)
		testenv.WantEqual(t, field, row.Offset, want)
	}
	for field, phrase := range map[string]string{"1.23457E+11": "rounded", "1.23E+03": "rounded", "4.15E+01": "whole", "1.000": "whole"} {
		_, err := NewRow("g", "t", "0", field)
		testenv.WantError(t, err, phrase)
	}
}
