package s3

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/triplane-run/triplane/internal/blob"
)

const (
	partSize = 64 << 20
	// S3's own limits.
	mostParts    = 10_000
	mostInAWhole = 5 << 30
)

// Create implements blob.Backend.
func (s *Store) Create(key string, content *blob.Draft) error {
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	return s.put(key, content.Reader(), options)
}

// Replace implements blob.Backend.
func (s *Store) Replace(key string, content *blob.Draft) error {
	return s.put(key, content.Reader(), minio.PutObjectOptions{})
}

func (s *Store) put(key string, content *io.SectionReader, options minio.PutObjectOptions) error {
	object := s.object(key)
	return s.call(object, func(ctx context.Context) error {
		if content.Size() > s.partSize {
			return s.putParts(ctx, object, content, options)
		}
		sum, err := checksum(content)
		if err == nil {
			options.DisableContentSha256 = true
			_, err = s.client.PutObject(ctx, s.at.Bucket, object, content, content.Size(), sum, "", options)
		}
		return err
	})
}

// putParts sets its condition on the last request, which is the one that makes the object. The library's own
// uploader would drop it there, and hold each part in memory.
func (s *Store) putParts(ctx context.Context, object string, content *io.SectionReader, options minio.PutObjectOptions) (err error) {
	id, err := s.client.NewMultipartUpload(ctx, s.at.Bucket, object, minio.PutObjectOptions{})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = s.client.AbortMultipartUpload(ctx, s.at.Bucket, object, id) // or the sweep does
		}
	}()
	var parts []minio.CompletePart
	size := max(s.partSize, content.Size()/mostParts+1)
	for at := int64(0); at < content.Size(); at += size {
		part := io.NewSectionReader(content, at, min(size, content.Size()-at))
		sum, err := checksum(part)
		if err != nil {
			return err
		}
		sent, err := s.client.PutObjectPart(ctx, s.at.Bucket, object, id, len(parts)+1, part, part.Size(),
			minio.PutObjectPartOptions{Md5Base64: sum, DisableContentSha256: true})
		if err != nil {
			return err
		}
		parts = append(parts, minio.CompletePart{PartNumber: sent.PartNumber, ETag: sent.ETag})
	}
	_, err = s.patient.CompleteMultipartUpload(ctx, s.at.Bucket, object, id, parts, options)
	return err
}

// checksum lets the server refuse bytes that changed on the way. Buckets with object lock insist on one.
func checksum(content *io.SectionReader) (string, error) {
	sum := md5.New()
	_, err := io.Copy(sum, io.NewSectionReader(content, 0, content.Size()))
	return base64.StdEncoding.EncodeToString(sum.Sum(nil)), err
}

// Share implements blob.Backend. The server makes the copy.
func (s *Store) Share(from, to string) error {
	file, err := s.Stat(from)
	if err != nil {
		return err
	}
	source := minio.CopySrcOptions{Bucket: s.at.Bucket, Object: s.object(from)}
	target := minio.CopyDestOptions{Bucket: s.at.Bucket, Object: s.object(to)}
	return s.call(source.Object, func(ctx context.Context) (err error) {
		switch {
		case file.Size <= s.partSize:
			_, err = s.client.Client.CopyObject(ctx, target, source)
		case file.Size <= mostInAWhole:
			_, err = s.patient.Client.CopyObject(ctx, target, source)
		default:
			_, err = s.patient.ComposeObject(ctx, target, source)
		}
		return err
	})
}

// AbortUploads implements blob.Uploader.
func (s *Store) AbortUploads(begunBefore time.Time) error {
	return s.call(s.folder(""), func(ctx context.Context) (err error) {
		for upload := range s.client.ListIncompleteUploads(ctx, s.at.Bucket, s.folder(""), true) {
			if upload.Err == nil {
				upload.Err = s.abortIfOld(ctx, upload, begunBefore)
			}
			err = errors.Join(err, upload.Err)
		}
		return err
	})
}

func (s *Store) abortIfOld(ctx context.Context, upload minio.ObjectMultipartInfo, before time.Time) error {
	if upload.Initiated.IsZero() { // SeaweedFS does not say
		first, err := s.client.ListObjectParts(ctx, s.at.Bucket, upload.Key, upload.UploadID, 0, 1)
		if err != nil || len(first.ObjectParts) == 0 {
			return err
		}
		upload.Initiated = first.ObjectParts[0].LastModified
	}
	if !upload.Initiated.Before(before) {
		return nil
	}
	return s.client.AbortMultipartUpload(ctx, s.at.Bucket, upload.Key, upload.UploadID)
}
