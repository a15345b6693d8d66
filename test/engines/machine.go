package main

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// setup is what all results of a report have in common.
type setup struct {
	Machine      machine  `json:"machine"`
	Versions     versions `json:"versions"`
	LimitSeconds float64  `json:"limitSeconds"`
}

type machine struct {
	Platform string `json:"platform"`
	CPU      string `json:"cpu,omitempty"`
	Cores    int    `json:"cores"`
}

type versions struct {
	Kubernetes string `json:"kubernetes"`
	Flink      string `json:"flink"`
	Spark      string `json:"spark"`
	Java       string `json:"java"`
}

func readMachine() machine {
	return machine{
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
		CPU:      findInFile("/proc/cpuinfo", `model name\s*: (.*)`),
		Cores:    runtime.NumCPU(),
	}
}

func readVersions(bed *testbed) (versions, error) {
	server, err := bed.Client.Discovery().ServerVersion()
	if err != nil {
		return versions{}, err
	}
	const pythonVersion = `__version__.*= ["'](.*)["']`
	return versions{
		Kubernetes: strings.TrimPrefix(server.GitVersion, "v"),
		Flink:      findInFile(filepath.Join(os.Getenv("FLINK_HOME"), "version.py"), pythonVersion),
		Spark:      findInFile(filepath.Join(os.Getenv("SPARK_HOME"), "version.py"), pythonVersion),
		Java:       findInFile(filepath.Join(os.Getenv("JAVA_HOME"), "release"), `JAVA_VERSION="(.*)"`),
	}, nil
}

// loadAverage is zero where the system does not tell.
func loadAverage() float64 {
	load, err := strconv.ParseFloat(findInFile("/proc/loadavg", `^(\S+)`), 64)
	if err != nil {
		return 0
	}
	return load
}

// findInFile returns the pattern's first group, or nothing: a detail that is
// missing is no reason to lose a long run's results.
func findInFile(path, pattern string) string {
	content, err := os.ReadFile(path)
	match := regexp.MustCompile(pattern).FindSubmatch(content)
	if err != nil || match == nil {
		return ""
	}
	return string(match[1])
}
