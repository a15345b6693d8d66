// Package version has the version that the build stamps into the programs.
package version

// Lifeboat is the release, such as v0.1.0.
var Lifeboat = "unstamped"
