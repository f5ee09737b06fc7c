package browser_test

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
)

func TestFilterSearchesThePausedData(t *testing.T) {
	t.Parallel()
	pipelines := registryOf(t, numbered(60)...)
	b := open(t, pipelines)
	b.do(chromedp.Click(chromedp.CSS("#pause")))
	frozen := evaluate[string](b, `document.querySelector("#clock").textContent`)
	get(t, pipelines, "tenant-00017").Disable("test")
	time.Sleep(1100 * time.Millisecond) // So that a request would get a new reading.

	b.search("0001")
	b.shows("#shown", "Only the 50 rows loaded at "+frozen)
	assert.Len(t, b.names(), 11)
	assert.NotContains(t, evaluate[string](b, "document.body.innerText"), "Disabled")
	b.shows("#clock", frozen)
	b.do(chromedp.Click(chromedp.CSS("#resume")))
	b.shows(".row .state", "Disabled")
}

func TestWarningStaysInViewOnAPhoneAndMovesNoRow(t *testing.T) {
	t.Parallel()
	b := open(t, registryOf(t, numbered(40)...))
	b.do(chromedp.EmulateViewport(375, 700, chromedp.EmulateMobile))
	const rowTop = `document.querySelector(".row:nth-child(20)").getBoundingClientRect().top`
	evaluate[bool](b, `Boolean(document.querySelector(".row:nth-child(20)").scrollIntoView())`)
	top := evaluate[float64](b, rowTop)

	b.serverIsDown.Store(true)
	b.shows("#lost", "The service answers 503")
	b.until(`[document.querySelector("#lost").getBoundingClientRect()].every((box) => box.top >= 0 && box.bottom <= innerHeight)`)
	assert.InDelta(t, top, evaluate[float64](b, rowTop), 1)
	b.search("00033")
	b.until(`document.querySelectorAll(".row").length === 1`)
	b.screenshot("lost")
}

func TestRowsKeepStillWhileTheyAreRead(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]func(*tab){
		"filtered": func(b *tab) { b.search("t"); b.until(`location.search === "?q=t"`); b.refreshed() },
		"open":     func(b *tab) { evaluate[bool](b, `document.querySelector(".row:nth-child(5)").open = true`) },
		"scrolled": func(b *tab) {
			evaluate[bool](b, `Boolean(document.querySelector(".row:nth-child(5)").scrollIntoView())`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			names := numbered(30)
			pipelines := registryOf(t, names...)
			b := open(t, pipelines)
			b.do(chromedp.EmulateViewport(375, 900, chromedp.EmulateMobile)) // The fifth row is in view.
			read(b)
			const rowTop = `document.querySelector(".row:nth-child(5)").getBoundingClientRect().top`
			top := evaluate[float64](b, rowTop)

			if name != "filtered" { // This one grows, above the row that is being read.
				get(t, pipelines, names[1]).Disable("a reason that is long enough to take a second line")
			}
			get(t, pipelines, names[20]).Disable("test")
			b.shows(".row:nth-child(21) .state", "Disabled")
			assert.Equal(t, names, b.names())
			if name != "filtered" {
				assert.InDelta(t, top, evaluate[float64](b, rowTop), 1)
			}
			b.do(chromedp.Click(chromedp.CSS("#sort")))
			assert.Contains(t, b.names()[:2], names[20])
		})
	}
}

func TestAddressKeepsTheOpenRow(t *testing.T) {
	t.Parallel()
	const last = "z&open=x #1"
	pipelines := registryOf(t, append(numbered(60), last)...)
	b := open(t, pipelines)
	b.search("z&")
	b.shows(".row .name", last)
	b.do(chromedp.Click(chromedp.CSS(".row summary")))
	b.until(`location.search.includes("&open=z")`)
	b.do(chromedp.Reload())
	b.shows(".row[open] .settings", "consecutive_failures: 5")

	b.do(chromedp.Navigate(b.url + "?open=z%26open%3Dx+%231"))
	b.shows(".row[open] .name", last)
	assert.Len(t, b.names(), 51, "it is shown although it is not among the first")
	b.do(chromedp.Click(chromedp.CSS(".row[open] summary")))
	b.until(`location.search === ""`)
}
