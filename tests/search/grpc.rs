//! OTLP over gRPC, from a bare HTTP/2 client that can also send what no SDK would.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use super::listed;
use super::spans::{bomb, gzip_in_two_members, log_record, logs_request, request, span, trace_id};
use crate::support::{ADMIN_KEY, Sandbox, Server};

const EXPORT: &str = "opentelemetry.proto.collector.trace.v1.TraceService/Export";

fn framed(compressed: bool, message: &[u8]) -> Vec<u8> {
    [&[u8::from(compressed)][..], &u32::try_from(message.len()).unwrap().to_be_bytes(), message].concat()
}

/// The call's `grpc-status`, and the bytes of its reply.
fn call(url: &str, key: &str, encoding: &str, body: Vec<u8>) -> (u8, Vec<u8>) {
    let request = http::Request::post(url)
        .header("content-type", "application/grpc")
        .header("authorization", format!("Bearer {key}"))
        .header("grpc-encoding", encoding)
        .body(())
        .unwrap();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let socket = tokio::net::TcpStream::connect(request.uri().authority().unwrap().as_str()).await;
        let (mut client, connection) = h2::client::handshake(socket.unwrap()).await.unwrap();
        tokio::spawn(connection);
        let (response, mut upload) = client.send_request(request, false).unwrap();
        upload.send_data(body.into(), true).unwrap();
        let (head, mut download) = response.await.unwrap().into_parts();
        assert_eq!(head.status, 200);
        let mut reply = Vec::new();
        let status = match head.headers.get("grpc-status") {
            Some(status) => status.clone(),
            None => {
                while let Some(chunk) = download.data().await {
                    reply.extend(chunk.unwrap());
                }
                download.trailers().await.unwrap().unwrap()["grpc-status"].clone()
            }
        };
        (status.to_str().unwrap().parse().unwrap(), reply)
    })
}

#[test]
fn grpc_takes_each_encoding_and_refuses_with_the_right_status() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let server = Server::start_in(Sandbox::new(), &["--grpc-listen", &address], &[]);
    let url = format!("http://{address}/{EXPORT}");
    let export = |encoding, body| call(&url, ADMIN_KEY, encoding, body);
    let one = |trace| request(vec![span(trace, 1, 0, &[])]);

    let success = (0, framed(false, b""));
    assert_eq!(export("identity", framed(false, &one(1))), success);
    assert_eq!(export("gzip", framed(true, &gzip_in_two_members(&one(2)))), success);
    assert_eq!(export("zstd", framed(true, &zstd::encode_all(&one(3)[..], 1).unwrap())), success);
    assert_eq!(export("gzip", framed(false, &one(4))), success, "a message may opt out of compression");
    let over_the_usual_limit = request(vec![span(5, 1, 0, &[("blob", &"-".repeat(5 << 20))])]);
    assert_eq!(export("identity", framed(false, &over_the_usual_limit)), success);

    let mixed = request(vec![span(6, 1, 0, &[]), Span { trace_id: Vec::new(), ..span(6, 2, 0, &[]) }]);
    let (status, reply) = export("identity", framed(false, &mixed));
    let partial = ExportTraceServiceResponse::decode(&reply[5..]).unwrap().partial_success.unwrap();
    assert_eq!((status, partial.rejected_spans), (0, 1));

    let reader = server.add_key(&["reader", "--can", "read"]);
    let (invalid, denied, exhausted, unimplemented, unauthenticated) = (3, 7, 8, 12, 16);
    assert_eq!(call(&url, "wrong", "identity", framed(false, &one(7))).0, unauthenticated);
    assert_eq!(call(&url, &reader, "identity", framed(false, &one(7))).0, denied);
    assert_eq!(export("gzip", framed(true, &bomb())).0, exhausted);
    assert_eq!(export("snappy", framed(true, &one(7))).0, unimplemented);
    assert_eq!(export("identity", framed(false, b"\xff\xff\xff")).0, invalid);
    assert_eq!(export("identity", framed(false, &one(7))[..20].to_vec()).0, invalid);
    let metrics = url.replace("trace.v1.Trace", "metrics.v1.Metrics");
    assert_eq!(call(&metrics, ADMIN_KEY, "identity", framed(false, b"")), success);
    assert_eq!(call(&metrics, "wrong", "identity", framed(false, b"")).0, unauthenticated);
    let profiles = url.replace("trace.v1.Trace", "profiles.v1.Profiles");
    assert_eq!(call(&profiles, ADMIN_KEY, "identity", framed(false, b"")).0, unimplemented);
    let logs = url.replace("trace.v1.Trace", "logs.v1.Logs");
    let names_user = logs_request(vec![log_record(1, 1, "", &[("user.id", "u_204")])]);
    assert_eq!(call(&logs, ADMIN_KEY, "gzip", framed(true, &gzip_in_two_members(&names_user))), success);

    server.settle();
    assert_eq!(listed(&server, &[]), [6, 5, 4, 3, 2, 1].map(trace_id));
    assert_eq!(listed(&server, &[("user", "u_204")]), [trace_id(1)]);
}
