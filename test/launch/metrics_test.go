package launch

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"
)

const page = `# TYPE requests_total counter
requests_total{code="200",method="GET"} 3
requests_total{code="404",method="GET"} 1
requests_total{code="201",method="POST"} 1e+03
# TYPE goroutines gauge
goroutines 42
# TYPE pause_seconds summary
pause_seconds_sum 1
pause_seconds_count 2
`

func serving(t *testing.T, status int, body string) *Program {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return &Program{address: server.Listener.Addr().String()}
}

func TestMetricsAreRead(t *testing.T) {
	metrics, err := serving(t, http.StatusOK, page).Metrics(t.Context())
	if err != nil {
		t.Fatal(err)
	}

	if got, err := metrics.Gauge("goroutines"); got != 42 || err != nil {
		t.Errorf("the goroutines are %v with the error %v, want 42", got, err)
	}
	want := map[string]float64{"GET": 4, "POST": 1000}
	if got, err := metrics.SumBy("requests_total", "method"); !maps.Equal(got, want) || err != nil {
		t.Errorf("the requests by method are %v with the error %v, want %v", got, err, want)
	}
	for _, name := range []string{"renamed_total", "pause_seconds"} {
		_, gaugeErr := metrics.Gauge(name)
		if _, sumErr := metrics.SumBy(name, "method"); gaugeErr == nil || sumErr == nil {
			t.Errorf("%s is no gauge or counter, and gave the errors %v and %v", name, gaugeErr, sumErr)
		}
	}
}

func TestAPageThatIsRefusedOrMalformedIsAnError(t *testing.T) {
	for status, body := range map[int]string{http.StatusForbidden: page, http.StatusOK: "goroutines many\n"} {
		if got, err := serving(t, status, body).Metrics(t.Context()); err == nil {
			t.Errorf("status %d with %q gave %v and no error", status, body, got)
		}
	}
}
