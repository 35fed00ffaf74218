//! Stands between lalian and a server that other tests share, so that it can stop for one alone.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

/// What a server does instead of answering a request that it has carried out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    /// It closes that connection, and goes on.
    Hiccup,
    /// It closes every connection from then on.
    Stop,
    /// It keeps every connection open, and never answers again.
    Silence,
}

#[derive(Default)]
struct State {
    /// The pieces of answers since the last [`Relay::plan`].
    answers: usize,
    plan: Option<(Outage, usize)>,
}

impl State {
    /// Counts a piece that passes, and returns the outage that swallows it.
    fn swallows(&mut self, is_answer: bool) -> Option<Outage> {
        self.answers += usize::from(is_answer);
        let (outage, at) = self.plan?;
        let is_due = match outage {
            Outage::Hiccup => is_answer && self.answers == at,
            Outage::Stop | Outage::Silence => self.answers >= at,
        };
        is_due.then_some(outage)
    }
}

pub struct Relay {
    pub address: String,
    state: Arc<Mutex<State>>,
    is_dropped: Arc<AtomicBool>,
}

impl Relay {
    pub fn to(server: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap().to_string(),
            state: Arc::default(),
            is_dropped: Arc::default(),
        };
        let (state, is_dropped) = (relay.state.clone(), relay.is_dropped.clone());
        thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for client in clients.take_while(|_| !is_dropped.load(Ordering::SeqCst)) {
                let server = TcpStream::connect(&server).unwrap();
                for (from, to, is_answer) in [(&client, &server, false), (&server, &client, true)] {
                    let [from, to] = [from, to].map(|end| end.try_clone().unwrap());
                    let state = state.clone();
                    thread::spawn(move || pass(from, to, is_answer, &state));
                }
            }
        });
        relay
    }

    /// Plans an outage at the answer of that number, or none, and returns how many answers there
    /// were since the last call.
    pub fn plan(&self, plan: Option<(Outage, usize)>) -> usize {
        let fresh = State { answers: 0, plan };
        std::mem::replace(&mut *self.state.lock().unwrap(), fresh).answers
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect(&self.address);
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, is_answer: bool, state: &Mutex<State>) {
    let _ = to.set_nodelay(true);
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let outage = state.lock().unwrap().swallows(is_answer);
        match outage {
            None if to.write_all(&buffer[..length]).is_ok() => {}
            Some(Outage::Silence) => {}
            _ => break,
        }
    }
    for end in [from, to] {
        let _ = end.shutdown(Shutdown::Both);
    }
}
