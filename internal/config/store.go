package config

// Stores says where files are kept. The default is the data directory.
type Stores struct {
	// Blobs names the stores of working files. The one named default takes the data directory's place.
	Blobs map[string]Store `json:"blobs"`
	// Evidence names the destinations of sealed evidence.
	Evidence map[string]Destination `json:"evidence"`
	// Inputs names the buckets from which a job may take files.
	Inputs map[string]S3 `json:"inputs"`
}

// Store is a folder, or a place in S3.
type Store struct {
	Region string `json:"region"`
	Dir    string `json:"dir"`
	S3     *S3    `json:"s3"`
}

// Destination is where evidence goes.
type Destination struct {
	Copies []Store `json:"copies"`
}

// S3 is a bucket, or the part of one under a prefix.
type S3 struct {
	// Endpoint is a URL.
	Endpoint string `json:"endpoint"`
	Bucket   string `json:"bucket"`
	Prefix   string `json:"prefix"`
	// Credential names a secret of the form ACCESS_KEY:SECRET_KEY.
	Credential string `json:"credential"`
	CAFile     string `json:"ca_file"`
}

func (c *checker) stores() {}
