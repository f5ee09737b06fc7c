// Package seawallprom exposes a [seawall.Registry] as Prometheus metrics.
//
// The metrics are read from each Pipeline's Snapshot during a scrape, so they add
// nothing to a call. The only labels whose values you choose are the names of
// Pipelines and of members of a replica set, and none holds an error's text. The
// file alerts.yml, beside this package, has alert rules for them.
package seawallprom

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/metrics"
)

var (
	attemptDuration  = prometheus.NewDesc("seawall_attempt_duration_seconds", "Latency of the attempts that the dependency answered.", []string{metrics.Pipeline.Prometheus}, nil)
	fleetLastContact = prometheus.NewDesc("seawall_fleet_last_contact_timestamp_seconds", "The Unix time of the last contact with the fleet.", nil, nil)
)

// NewCollector returns the metrics of every Pipeline in pipelines, present and
// future. To register two, tell them apart with [prometheus.WrapRegistererWith].
func NewCollector(pipelines *seawall.Registry) prometheus.Collector {
	c := &collector{pipelines, make(map[*metrics.Metric]*prometheus.Desc)}
	for _, m := range metrics.All {
		var labels []string
		for _, label := range m.Labels {
			labels = append(labels, label.Prometheus)
		}
		c.descs[m] = prometheus.NewDesc("seawall_"+m.Prometheus, m.Help, labels, nil)
	}
	return c
}

type collector struct {
	pipelines *seawall.Registry
	descs     map[*metrics.Metric]*prometheus.Desc
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	if c.pipelines == nil {
		out <- prometheus.NewInvalidDesc(errors.New("seawallprom: the Registry is nil; pass the one that holds your Pipelines"))
		return
	}
	out <- attemptDuration
	out <- fleetLastContact
	for _, desc := range c.descs {
		out <- desc
	}
}

// Collect cannot panic: it would only for a label that is not UTF-8, and a Pipeline's name is.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, p := range c.pipelines.All() {
		s := p.Snapshot()
		c.sink(out, s.Name).Read(&s)
		if l := s.Latency; l != nil {
			buckets := make(map[float64]uint64, len(l.Buckets))
			for _, b := range l.Buckets {
				buckets[b.Bound.Seconds()] = b.Count
			}
			out <- prometheus.MustNewConstHistogram(attemptDuration, l.Count, l.Seconds, buckets, s.Name)
		}
	}
	if fleet, joined := c.pipelines.Fleet(); joined {
		c.sink(out).ReadFleet(fleet)
		if !fleet.LastContact.IsZero() {
			out <- prometheus.MustNewConstMetric(fleetLastContact, prometheus.GaugeValue, float64(fleet.LastContact.UnixMilli())/1000)
		}
	}
}

// sink sends zeros too, since rate() misses the first rise of a series that was absent.
func (c *collector) sink(out chan<- prometheus.Metric, pipeline ...string) metrics.Sink {
	return func(m *metrics.Metric, value float64, labels ...string) {
		kind := prometheus.GaugeValue
		if m.Kind == metrics.Counter {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(c.descs[m], kind, value, append(pipeline, labels...)...)
	}
}
