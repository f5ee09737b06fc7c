// Package metrics times what it costs to watch Pipelines and to load their settings.
package metrics
