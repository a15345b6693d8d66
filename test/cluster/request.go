package cluster

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
)

// Request is one request that a [Proxy] has seen.
type Request struct {
	// RequestInfo is the request as RBAC sees it: Path, Verb ("list", "watch",
	// "patch"), Resource, Subresource, Namespace and Name.
	apirequest.RequestInfo
	Method string
	Query  url.Values
	Body   []byte
	Time   time.Time

	// Code is the answer's HTTP status, or zero if there has been none.
	Code int
	// ResponseBytes counts the answer's body so far, compressed if it was sent so.
	ResponseBytes int64
	// Ended is when the request was answered in full or given up. It is zero until then.
	Ended time.Time
}

// IsWrite reports whether the request could change something.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet }

func (r Request) String() string { return r.Method + " " + r.Path + "?" + r.Query.Encode() }

var requestParser = apirequest.RequestInfoFactory{
	APIPrefixes:          sets.NewString("api", "apis"),
	GrouplessAPIPrefixes: sets.NewString("api"),
}

// readRequest consumes the body and puts it back. Only after that does net/http
// notice a client that gives up.
func readRequest(r *http.Request) (*Request, error) {
	info, err := requestParser.NewRequestInfo(r)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return &Request{RequestInfo: *info, Method: r.Method, Query: r.URL.Query(), Body: body, Time: time.Now()}, nil
}

// meter notes an answer in its Request as it goes by.
type meter struct {
	http.ResponseWriter
	mu      *sync.Mutex
	request *Request
	mute    <-chan struct{}
}

func (m *meter) WriteHeader(code int) {
	m.mu.Lock()
	m.request.Code = code
	m.mu.Unlock()
	m.ResponseWriter.WriteHeader(code)
}

func (m *meter) Write(data []byte) (int, error) {
	select {
	case <-m.mute:
		return len(data), nil
	default:
	}
	m.mu.Lock()
	m.request.ResponseBytes += int64(len(data))
	m.mu.Unlock()
	return m.ResponseWriter.Write(data)
}

func (m *meter) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.request.Ended = time.Now()
}

// Unwrap lets the reverse proxy flush.
func (m *meter) Unwrap() http.ResponseWriter { return m.ResponseWriter }
