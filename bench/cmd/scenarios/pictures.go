package main

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/seawall-go/seawall/bench/scenario"
)

// A picture shows one scenario over time.
type picture struct{ file, title, fault string }

var pictures = map[string]picture{
	"Brownout, 20 instances":    {"brownout.svg", "20 instances call a server that runs at half speed for 10 seconds", "half speed"},
	"Outage":                    {"outage.svg", "Every attempt fails for 30 seconds", "outage"},
	"Very flaky, 100 instances": {"flaky.svg", "100 instances call a server that fails half its attempts", "half fail"},
	"Overload, 200 instances":   {"overload.svg", "200 instances offer a server twice what it can do", "500 calls a second"},
}

// The strokes differ in dashes as well as colour, in the order of libraries.
var strokes = []draw.LineStyle{
	{Color: color.RGBA{0x6e, 0x77, 0x81, 0xff}, Width: 1.5, Dashes: []vg.Length{2, 2}},
	{Color: color.RGBA{0xb0, 0x4a, 0x8f, 0xff}, Width: 1.5, Dashes: []vg.Length{6, 3}},
	{Color: color.RGBA{0xd9, 0x77, 0x06, 0xff}, Width: 1.5},
	{Color: color.RGBA{0x09, 0x69, 0xda, 0xff}, Width: 3},
}

const (
	width, height = 640, 400
	margin        = 12

	// How much is shown on each side of the fault.
	before, after = 5 * time.Second, 20 * time.Second
)

func init() { plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"} }

// draw writes the scenario's picture, if it has one. results has each library's runs.
func (r *report) draw(s scenario.Scenario, results [][]scenario.Result) error {
	pic, ok := pictures[s.Name]
	if !ok {
		return nil
	}
	success, _, err := panel(s, pic, results, "Calls that succeed, %", func(sum scenario.Second, _ int) float64 {
		return 100 * float64(sum.Succeeded) / float64(max(sum.Calls, 1))
	})
	if err != nil {
		return err
	}
	load, lines, err := panel(s, pic, results, "Load, attempts/s", func(sum scenario.Second, runs int) float64 {
		return float64(sum.Attempts) / float64(runs)
	})
	if err != nil {
		return err
	}
	success.Title.Text, success.Title.Padding, success.Title.TextStyle.Font.Size = pic.title, 30, 15
	load.X.Label.Text = fmt.Sprintf("Seconds (shaded: %s)", pic.fault)

	svg := vgsvg.New(width, height)
	page := draw.New(svg)
	// On its own white card, the picture reads the same on a light page and a dark one.
	page.SetColor(color.White)
	page.Fill(page.Path())
	page = draw.Crop(page, margin, -margin, margin, -margin)
	areas := plot.Align([][]*plot.Plot{{success}, {load}}, draw.Tiles{Rows: 2, Cols: 1, PadY: margin}, page)
	success.Draw(areas[0][0])
	load.Draw(areas[1][0])
	drawKey(draw.Crop(page, 4*margin, 0, 0, -2*margin), lines)

	var text bytes.Buffer
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	// Arial has the same metrics, and more readers have it.
	portable := bytes.ReplaceAll(text.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif"))
	if err := os.MkdirAll(r.pictures, 0o755); err != nil {
		return err
	}
	path := filepath.Join(r.pictures, pic.file)
	fmt.Fprintln(r.progress, "drawing", path)
	return os.WriteFile(path, portable, 0o644)
}

// panel plots one value for each second, from the sum of that second over a library's runs.
func panel(s scenario.Scenario, pic picture, results [][]scenario.Result, label string, value func(sum scenario.Second, runs int) float64) (*plot.Plot, []*plotter.Line, error) {
	p := plot.New()
	p.Y.Label.Text, p.Y.Min = label, 0
	p.X.Tick.Label.Font.Size, p.Y.Tick.Label.Font.Size = 11, 11
	p.X.Tick.Marker = plot.TickerFunc(everyTenSeconds)
	p.Add(shade{until: s.Fault.Seconds()})

	var lines []*plotter.Line
	for i, runs := range results {
		var points plotter.XYs
		for at := -before; at < s.Fault+min(after, s.Aftermath); at += time.Second {
			var sum scenario.Second
			for _, run := range runs {
				second := run.Seconds[(s.Warmup+at)/time.Second]
				sum.Calls += second.Calls
				sum.Succeeded += second.Succeeded
				sum.Attempts += second.Attempts
			}
			points = append(points, plotter.XY{X: at.Seconds() + 0.5, Y: value(sum, len(runs))})
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return nil, nil, fmt.Errorf("drawing %s: %w", pic.file, err)
		}
		line.LineStyle = strokes[i]
		p.Add(line)
		lines = append(lines, line)
	}
	p.Y.Max *= 1.04 // Or the edge would clip the highest line.
	return p, lines, nil
}

func everyTenSeconds(_, last float64) (ticks []plot.Tick) {
	for at := 0.0; at <= last; at += 10 {
		ticks = append(ticks, plot.Tick{Value: at, Label: fmt.Sprint(at)})
	}
	return ticks
}

// shade marks the seconds of the fault.
type shade struct{ until float64 }

func (s shade) Plot(c draw.Canvas, p *plot.Plot) {
	x, _ := p.Transforms(&c)
	area := c.Rectangle
	area.Min.X, area.Max.X = x(0), min(x(s.until), c.Max.X)
	c.SetColor(color.Gray{0xee})
	c.Fill(area.Path())
}

// drawKey names the lines in one row along the top of c.
func drawKey(c draw.Canvas, lines []*plotter.Line) {
	for i, line := range lines {
		key := plot.NewLegend()
		key.Top, key.Left, key.ThumbnailWidth = true, true, 24
		key.Add(libraries[i].Name, line)
		key.Draw(c)
		c.Min.X += key.Rectangle(c).Size().X + 3*margin
	}
}
