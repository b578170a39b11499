import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.epoll.EpollServerDomainSocketChannel;
import io.grpc.netty.shaded.io.netty.channel.unix.DomainSocketAddress;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;

/** Serves the function on the pod's socket, or else on a port. */
public final class Main {
    public static void main(String[] args) throws IOException, InterruptedException {
        String address = System.getenv().getOrDefault("WEIR_FUNCTION_ADDRESS", "127.0.0.1:50051");
        Server server = at(address).addService(new Totals()).build().start();
        System.out.println("serving at " + address);
        server.awaitTermination();
    }

    private static NettyServerBuilder at(String address) throws IOException {
        if (!address.startsWith("unix:")) {
            int colon = address.lastIndexOf(':');
            int port = Integer.parseInt(address.substring(colon + 1));
            return NettyServerBuilder.forAddress(new InetSocketAddress(address.substring(0, colon), port));
        }
        String path = address.substring("unix:".length());
        // A container that was killed has left its socket behind.
        Files.deleteIfExists(Path.of(path));
        EpollEventLoopGroup threads = new EpollEventLoopGroup(1);
        return NettyServerBuilder.forAddress(new DomainSocketAddress(path))
            .channelType(EpollServerDomainSocketChannel.class)
            .bossEventLoopGroup(threads)
            .workerEventLoopGroup(threads);
    }
}
