package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/bench/scenario"
)

func TestAReportHasItsTablesAndPictures(t *testing.T) {
	var tables strings.Builder
	r := report{
		only: regexp.MustCompile("^(Very flaky, 100 instances|Steady)$"), firstSeed: 1, servers: 2,
		pictures: filepath.Join(t.TempDir(), "new"), tables: &tables, progress: io.Discard,
	}
	require.NoError(t, r.write(t))

	assert.Regexp(t, `\| Very flaky, 100 instances \| success; p99( \| \d+\.\d%; \d+ ms){4}`, tables.String())
	assert.Regexp(t, `Steady \| servers harmed, of 2 \| \d \| 0 \|`, tables.String())
	svg, err := os.ReadFile(filepath.Join(r.pictures, "flaky.svg"))
	require.NoError(t, err)
	var drawing struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawing))
	for _, lib := range libraries {
		assert.Contains(t, drawing.Texts, lib.Name)
	}
}

func TestEveryPictureIsOfACaseInTheSuite(t *testing.T) {
	for name := range pictures {
		assert.True(t, slices.ContainsFunc(scenario.Suite(), func(c scenario.Case) bool { return c.Name == name }), name)
	}
}
