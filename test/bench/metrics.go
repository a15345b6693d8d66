package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// metricsPage is a program's metrics, in Prometheus' text format.
type metricsPage string

// metricsClient does not verify a program's self-signed certificate.
var metricsClient = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}, Timeout: time.Minute}

func readMetrics(ctx context.Context, port int) (metricsPage, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d/metrics", port), nil)
	if err != nil {
		return "", err
	}
	response, err := metricsClient.Do(request)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	return metricsPage(body), errors.Join(err, response.Body.Close())
}

// sumBy adds up a counter for each value of one of its labels. It fails if the
// counter is missing, so that a renamed metric cannot pass for a count of zero.
func (p metricsPage) sumBy(counter, label string) (map[string]float64, error) {
	sums := map[string]float64{}
	line := regexp.MustCompile(`(?m)^` + counter + `\{.*\b` + label + `="(\w+)".*\} (\S+)$`)
	for _, match := range line.FindAllStringSubmatch(string(p), -1) {
		count, err := strconv.ParseFloat(match[2], 64)
		if err != nil {
			return nil, err
		}
		sums[match[1]] += count
	}
	if len(sums) == 0 {
		return nil, fmt.Errorf("the metrics have no %s", counter)
	}
	return sums, nil
}

// requestsByMethod reads client-go's counter. It counts every attempt, and a watch once it is open.
func (p metricsPage) requestsByMethod() (map[string]float64, error) {
	return p.sumBy("rest_client_requests_total", "method")
}

func total(sums map[string]float64) (all float64) {
	for _, sum := range sums {
		all += sum
	}
	return all
}
