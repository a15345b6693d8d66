package launch

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	dto "github.com/prometheus/client_model/go"
	"k8s.io/component-base/metrics/testutil"
)

// client does not verify a program's certificate, which is self-signed.
var client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}, Timeout: time.Minute}

// Get returns a page that the program serves, such as /readyz.
func (p *Program) Get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+p.address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	page, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, page)
	}
	return page, errors.Join(err, response.Body.Close())
}

// Metrics are a program's metrics at one moment, by name.
type Metrics map[string]*dto.MetricFamily

// Metrics reads the program's metrics.
func (p *Program) Metrics(ctx context.Context) (Metrics, error) {
	page, err := p.Get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	return testutil.TextToMetricFamilies(bytes.NewReader(page))
}

// SumBy adds up a counter for each value of one of its labels. It fails if the
// counter is missing, so that one which was renamed cannot pass for a count of zero.
func (m Metrics) SumBy(counter, label string) (map[string]float64, error) {
	sums := map[string]float64{}
	for _, series := range m[counter].GetMetric() {
		for _, pair := range series.GetLabel() {
			if pair.GetName() == label && series.Counter != nil {
				sums[pair.GetValue()] += series.Counter.GetValue()
			}
		}
	}
	if len(sums) == 0 {
		return nil, fmt.Errorf("the metrics have no counter %s with the label %s", counter, label)
	}
	return sums, nil
}

// Gauge returns the value of a gauge that has one series.
func (m Metrics) Gauge(name string) (float64, error) {
	series := m[name].GetMetric()
	if len(series) != 1 || series[0].Gauge == nil {
		return 0, fmt.Errorf("the metrics have no single gauge %s", name)
	}
	return series[0].Gauge.GetValue(), nil
}
