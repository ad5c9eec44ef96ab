//! What a source keeps, and what it says of what it cannot keep.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::{PROTOCOLS, RULES, broker, configure, publish, publish_with};
use crate::support::{free_port, wait_for};
use crate::{Server, Site};

const DATA: &[&str] = &["--data", "data"];

fn source(port: u16, topic: &str, more: &str) -> String {
    format!("[[mqtt_source]]\nurl = 'mqtt://127.0.0.1:{port}'\ntopic = '{topic}'\nclient_id = 'one'\n{more}")
}

fn events(numbers: impl IntoIterator<Item = u64>) -> impl Iterator<Item = String> {
    numbers.into_iter().map(|n| json!({"n": n}).to_string())
}

/// The numbers of all events, once this one has come.
fn up_to(server: &Server, last: u64) -> Vec<u64> {
    let all = || serde_json::from_value(server.expect(200, "GET /v1/statements/total/rows", "").column("n")).unwrap();
    wait_for(&format!("event {last}"), || Some(all()).filter(|all: &Vec<u64>| all.contains(&last)))
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_changed_topic_ends_the_old_subscription_and_gets_its_retained_messages() {
    for (protocol, data) in PROTOCOLS.into_iter().flat_map(|protocol| [(protocol, DATA), (protocol, &[])]) {
        let port = free_port();
        let site = Site::new(RULES, &source(port, "old/+", protocol));
        configure(&site, port, "");
        let mosquitto = broker(&site);
        let send = |args: &str, n| publish_with(port, &format!("-q 1 -t {args}"), events([n]));
        send("old/a -r", 1);
        send("new/a -r", 2);
        let mut server = site.serve(data);
        assert_eq!(up_to(&server, 1), [1]);
        mosquitto.wait_to_say("Received PUBACK from one");
        server.process.terminate();

        send("old/a", 3);
        site.write("lisep.toml", &source(port, "new/#", protocol));
        let mut server = site.serve(data);
        server.process.wait_to_say("skips the messages of an earlier `topic`");
        mosquitto.wait_to_say("one old/+");
        send("old/a", 4);
        send("new/b", 5);
        let kept: &[u64] = if data.is_empty() { &[] } else { &[1] };
        assert_eq!(up_to(&server, 5), [kept, &[2, 5]].concat());
        let said = |words| mosquitto.lines().iter().filter(|line| line.contains(words)).count();
        wait_for("acknowledgements", || (said("Received PUBACK from one") == 4).then_some(()));
        assert_eq!(said("Sending PUBLISH to one"), 4);
        server.process.terminate();

        // Only a server that has forgotten it reads the retained message again.
        let server = site.serve(data);
        wait_for("the subscription", || (said("Sending SUBACK to one") == 3).then_some(()));
        send("new/b", 6);
        assert_eq!(up_to(&server, 6), if data.is_empty() { vec![2, 6] } else { vec![1, 2, 5, 6] });
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_overlapping_old_subscription_doubles_no_message() {
    let port = free_port();
    let site = Site::new(RULES, &source(port, "in/#", ""));
    configure(&site, port, "");
    let (mosquitto, server) = (broker(&site), site.serve(&[]));
    mosquitto.wait_to_say("SUBACK to one");
    drop(server);
    mosquitto.wait_to_say("Client one ");
    publish(port, events([1]));
    site.write("lisep.toml", &source(port, "in/+", ""));
    let server = site.serve(&[]);
    mosquitto.wait_to_say("one 1 in/+");
    publish(port, events([1, 1, 2, 3]));
    assert_eq!(up_to(&server, 3), [1, 1, 1, 2, 3]);
    mosquitto.wait_to_say("one in/#");
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_burst_during_a_stall_arrives_whole_or_its_loss_is_told() {
    for protocol in PROTOCOLS {
        let port = free_port();
        let site = Site::new(RULES, &source(port, "in/#", protocol));
        configure(&site, port, "");
        let (mosquitto, server) = (broker(&site), site.serve(DATA));
        mosquitto.wait_to_say("SUBACK to one");
        server.process.signal("STOP");
        publish(port, events(1..=5000));
        server.process.signal("CONT");
        if protocol.is_empty() {
            assert!(up_to(&server, 5000).into_iter().eq(1..=5000));
        } else {
            up_to(&server, 1000);
            publish(port, events([5001]));
            let lost = 5001 - up_to(&server, 5001).len();
            server.process.wait_to_say(&format!("seems to have lost {lost} or more messages that the broker dropped"));
        }
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_stop_acknowledges_what_it_has_journaled() {
    for protocol in PROTOCOLS {
        let port = free_port();
        let site = Site::new(RULES, &source(port, "in/#", protocol));
        configure(&site, port, "max_queued_messages 0");
        let (mosquitto, mut server) = (broker(&site), site.serve(DATA));
        mosquitto.wait_to_say("SUBACK to one");
        std::thread::scope(|scope| {
            scope.spawn(|| publish(port, events(1..=9000)));
            for reached in [1, 3000, 6000] {
                up_to(&server, reached);
                server.process.terminate();
                assert!(!server.process.lines().concat().contains("has not finished"));
                server = site.serve(DATA);
            }
        });
        assert_eq!(up_to(&server, 9000).len(), 9000);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn qos_0_and_a_lost_session_draw_warnings() {
    for protocol in PROTOCOLS {
        let port = free_port();
        let site = Site::new(RULES, &source(port, "in/#", protocol));
        configure(&site, port, "");
        let (mosquitto, server) = (broker(&site), site.serve(DATA));
        mosquitto.wait_to_say("SUBACK to one");
        publish_with(port, "-q 0 -t in/a", events([1]));
        server.process.wait_to_say("gets messages at QoS 0, as on `in/a`");
        assert_eq!(up_to(&server, 1), [1]);
        assert!(!server.process.lines().concat().contains("lost its session"));
        drop((server, mosquitto));

        configure(&site, port, "max_qos 0");
        let (_mosquitto, server) = (broker(&site), site.serve(DATA));
        server.process.wait_to_say("has lost its session");
        server.process.wait_to_say("was granted only QoS 0");
    }
}

/// Stands before the broker, and refuses version 5 as a broker of 3.1.1 does.
fn refuse_version_5(listener: &TcpListener, port: u16) {
    loop {
        let (mut client, mut head) = (listener.accept().unwrap().0, [0; 9]);
        client.read_exact(&mut head).unwrap();
        if head[8] == 5 {
            client.write_all(&[0x20, 2, 0, 1]).unwrap();
            continue;
        }
        let mut broker = TcpStream::connect(("127.0.0.1", port)).unwrap();
        broker.write_all(&head).unwrap();
        for (mut from, mut to) in [(client.try_clone().unwrap(), broker.try_clone().unwrap()), (broker, client)] {
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        }
        return;
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_broker_without_version_5_is_spoken_to_in_3_1_1() {
    let (port, front) = (free_port(), TcpListener::bind("127.0.0.1:0").unwrap());
    let site = Site::new(RULES, &source(front.local_addr().unwrap().port(), "in/#", ""));
    configure(&site, port, "");
    let (mosquitto, server) = (broker(&site), site.serve(&[]));
    refuse_version_5(&front, port);
    mosquitto.wait_to_say("SUBACK to one");
    publish(port, events([1]));
    assert_eq!(up_to(&server, 1), [1]);
    assert!(!server.process.lines().concat().contains("will try again"));
}

#[test]
fn two_connections_cannot_share_a_client_id() {
    let port = free_port();
    let twice = ["a", "b"].map(|topic| source(port, topic, "")).concat();
    Site::new(RULES, &twice).launch(&[]).wait_to_say("give each its own `client_id`");
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_backlog_of_several_filters_comes_in_the_order_of_publishing() {
    for protocol in PROTOCOLS {
        let (port, with_two) = (free_port(), |one: String| one.replace("'a/+'", "['a/+', 'b/#']"));
        let site = Site::new(RULES, &source(port, "a/+", protocol));
        configure(&site, port, "");
        let (mosquitto, mut server) = (broker(&site), site.serve(DATA));
        let send = |args: &str, n| publish_with(port, &format!("-q 1 -t {args}"), events([n]));
        mosquitto.wait_to_say("SUBACK to one");
        send("a/x -r", 1);
        send("b/x -r", 2);
        assert_eq!(up_to(&server, 1), [1]);
        server.process.terminate();

        site.write("lisep.toml", &with_two(source(port, "a/+", protocol)));
        let mut server = site.serve(DATA);
        assert_eq!(up_to(&server, 2), [1, 2]);
        server.process.terminate();
        (3..9).for_each(|n| send(["a/x", "b/x"][n as usize % 2], n));
        assert_eq!(up_to(&site.serve(DATA), 8), Vec::from_iter(1..9));
    }
}
