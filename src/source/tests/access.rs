use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;

use sandbox::{Gitea, Scratch, run, ssh_key, wait_until};

use super::*;

#[test]
fn https_takes_a_private_ca_a_proxy_and_every_kind_of_credential_and_leaks_none_g18() {
    alone(|home| {
        let gitea = Gitea::start_tls();
        let (repo, url) = (gitea.add_repo("models"), gitea.http_url("models"));
        let commit = repo.write("a.yaml", "1").publish("Start");
        let revision = |url: &str| open(url).snapshot().map(|snapshot| snapshot.revision);
        fails(revision(&url), "NIMSYNC_GIT_CA_FILE");
        set("NIMSYNC_GIT_CA_FILE", gitea.ca_file());
        init().unwrap();
        fails(revision(&url), "set NIMSYNC_GIT_TOKEN");

        let with = |login: &str| url.replace("://", &format!("://{login}@"));
        assert_eq!(revision(&with("team:p%40ss%2Fword-1")).unwrap(), commit);
        assert_eq!(revision(&with(&gitea.token)).unwrap(), commit);
        assert!(!fails(revision(&with("team:wr%40ng")), "refuses the credentials").contains("wr"));

        let (source, file) = (open(&url), home.join("token"));
        set("NIMSYNC_GIT_TOKEN_FILE", &file);
        fails(source.snapshot(), "NIMSYNC_GIT_TOKEN_FILE");
        fs::write(&file, "expired\n").unwrap();
        fails(source.snapshot(), "refuses the credentials");
        fs::write(&file, format!("{}\n", gitea.token)).unwrap();
        assert_eq!(source.snapshot().unwrap().revision, commit);

        repo.git(&["switch", "--create", "stop"]);
        let head = repo.write("a.yaml", "0").publish("Stop");
        let number = gitea.open_pull_request("models", "stop");
        assert_eq!(source.pull_request(&format!("refs/pull/{number}/head")).unwrap().revision, head);
        let merged = gitea.merge("models", number);

        fs::write(&file, "").unwrap();
        fs::write(home.join(".gitconfig"), "[credential]\nhelper = store\n").unwrap();
        fs::write(home.join(".git-credentials"), with("team:p%40ss%2Fword-1") + "\n").unwrap();
        let tunnels = proxy_to(gitea.url.trim_start_matches("https://").to_owned());
        assert_eq!(source.snapshot().unwrap().revision, merged);
        assert!(tunnels.try_recv().unwrap().starts_with("CONNECT 127.0.0.1:"));

        for file in files_below(&home.join("cache")) {
            let content = format!("{file:?}{}", String::from_utf8_lossy(&fs::read(&file).unwrap()));
            assert!(!content.contains(&gitea.token) && !content.contains("word-1"), "{file:?}");
        }
    });
}

/// Sets a proxy that leads to one server only, and reports each request.
fn proxy_to(server: String) -> mpsc::Receiver<String> {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    set("https_proxy", format!("http://{}", listener.local_addr().unwrap()));
    set("no_proxy", "");
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let _ = sender.send(lines.take_while(|line| !line.is_empty()).collect());
            let server = TcpStream::connect(&server).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        }
    });
    requests
}

#[test]
fn ssh_verifies_the_host_and_takes_a_key_file_or_the_agent() {
    alone(|home| {
        let gitea = Gitea::start();
        let commit = gitea.add_repo("models").write("a.yaml", "1").publish("Start");
        let source = open(gitea.ssh_url("models"));
        assert_eq!(source.repository(), open(gitea.http_url("models")).repository());
        fs::create_dir(home.join(".ssh")).unwrap();
        let stranger = ssh_key(&home.join(".ssh/id_ed25519"), "ed25519");
        fails(source.snapshot(), "known_hosts");
        let host = gitea.known_host.split(' ').next().unwrap();
        fs::write(home.join(".ssh/known_hosts"), format!("{host} {stranger}\n")).unwrap();
        fails(source.snapshot(), "known_hosts");
        fs::write(home.join(".ssh/known_hosts"), format!("{}\n", gitea.known_host)).unwrap();
        fails(source.snapshot(), "accepts no SSH key");

        let (key, socket, scratch) = (home.join("deploy"), home.join("agent"), Scratch::new().unwrap());
        gitea.add_ssh_key(&ssh_key(&key, "ed25519"));
        set("NIMSYNC_SSH_KEY_FILE", &key);
        assert_eq!(source.snapshot().unwrap().revision, commit);

        set("NIMSYNC_SSH_KEY_FILE", "");
        set("SSH_AUTH_SOCK", &socket);
        fails(source.snapshot(), "accepts no SSH key");
        let _agent =
            scratch.spawn("agent", Command::new("ssh-agent").args(["-D", "-a"]).arg(&socket)).unwrap();
        wait_until("ssh-agent", || socket.exists());
        run(Command::new("ssh-add").arg(&key));
        assert_eq!(source.snapshot().unwrap().revision, commit);

        set("NIMSYNC_GIT_TOKEN", &gitea.token);
        assert_eq!(open(gitea.http_url("models")).snapshot().unwrap().revision, commit);
    });
}

#[test]
fn the_systems_authorities_are_trusted_though_loaded_late() {
    alone(|_| {
        let gitea = Gitea::start_tls();
        let commit = gitea.add_repo("models").publish("Start");
        set("SSL_CERT_FILE", gitea.ca_file());
        set("NIMSYNC_GIT_TOKEN", &gitea.token);
        init().unwrap();
        assert_eq!(open(gitea.http_url("models")).snapshot().unwrap().revision, commit);
    });
}
