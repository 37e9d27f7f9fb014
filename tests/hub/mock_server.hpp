#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace halfstep::test {

struct Request {
  std::string method;
  std::string target;
  std::string text;  ///< With all its headers.
};

/// An HTTP server on loopback that answers one request per connection.
class MockServer {
 public:
  /// Returns the bytes to send. With none, the server hangs up.
  using Handler = std::function<std::string(const Request&)>;

  explicit MockServer(Handler handler) : handler_(std::move(handler)), socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket_, generic, size) != 0 || ::listen(socket_, 16) != 0 ||
        ::getsockname(socket_, generic, &size) != 0) {
      throw std::runtime_error("the mock server cannot listen on loopback");
    }
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this] { serve(); });
  }
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer() {
    stop_ = true;
    thread_.join();
    ::close(socket_);
  }

  const std::string& url() const { return url_; }

  /// Runs `change` while the handler does not, so that it may alter what the handler reads.
  void between_requests(const std::function<void()>& change) {
    const std::lock_guard lock(mutex_);
    change();
  }

  /// How many requests so far held this text.
  std::size_t count(const std::string& text) const {
    const std::lock_guard lock(mutex_);
    std::size_t result = 0;
    for (const std::string& request : requests_) result += request.find(text) != std::string::npos ? 1U : 0U;
    return result;
  }

 private:
  void serve() {
    while (!stop_) {
      pollfd waiting{socket_, POLLIN, 0};
      if (::poll(&waiting, 1, 10) <= 0) continue;
      const int connection = ::accept(socket_, nullptr, nullptr);
      if (connection < 0) continue;
      answer(connection);
      ::close(connection);
    }
  }

  void answer(int connection) {
    std::string text;
    for (char c = 0; !text.ends_with("\r\n\r\n"); text += c) {
      if (::recv(connection, &c, 1, 0) != 1) return;
    }
    const auto target = text.find(' ') + 1;
    const std::lock_guard lock(mutex_);
    requests_.push_back(text);
    const std::string reply =
        handler_({text.substr(0, target - 1), text.substr(target, text.find(' ', target) - target), text});
    ::send(connection, reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  Handler handler_;
  int socket_;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::atomic<bool> stop_{false};
  std::thread thread_;
};

/// `headers` is whole lines. The body is announced but not sent if the request was a HEAD.
inline std::string reply(const Request& request, int status, const std::string& headers, const std::string& body = {}) {
  return "HTTP/1.1 " + std::to_string(status) + " Mock\r\nConnection: close\r\n" + headers +
         "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + (request.method == "HEAD" ? "" : body);
}

}  // namespace halfstep::test
