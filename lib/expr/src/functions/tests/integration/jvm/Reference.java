import java.math.BigDecimal;
import java.math.RoundingMode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.*;
import java.time.format.*;
import java.time.temporal.*;
import java.time.zone.ZoneOffsetTransition;
import java.util.List;
import java.util.Locale;

/** Answers each line of a file: an operation and its arguments, with tabs between them. */
public class Reference {
    static final DateTimeFormatter RFC_3339 = new DateTimeFormatterBuilder()
        .appendPattern("uuuu-MM-dd'T'HH:mm:ss")
        .appendFraction(ChronoField.NANO_OF_SECOND, 0, 9, true)
        .appendPattern("XXX")
        .toFormatter(Locale.US);

    public static void main(String[] args) throws Exception {
        StringBuilder out = new StringBuilder();
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            String[] words = line.split("\t", -1);
            try {
                out.append(words.length == 5 ? onDecimals(words) : onTimes(words));
            } catch (ArithmeticException | DateTimeException e) {
                out.append("refused");
            }
            out.append('\n');
        }
        System.out.print(out);
    }

    static String onDecimals(String[] words) {
        BigDecimal a = fitted(new BigDecimal(words[1]));
        int places = Integer.parseInt(words[3]);
        RoundingMode mode = RoundingMode.valueOf(words[4]);
        if (words[0].equals("decimal")) return a.toPlainString();
        if (words[0].equals("round")) return fitted(a.setScale(places, mode)).toPlainString();
        BigDecimal b = fitted(new BigDecimal(words[2]));
        if (words[0].equals("compare")) return json(a.compareTo(b) < 0, a.compareTo(b) == 0, a.compareTo(b) > 0);
        return fitted(switch (words[0]) {
            case "+" -> a.add(b);
            case "-" -> a.subtract(b);
            case "*" -> a.multiply(b);
            case "/" -> a.divide(b);
            case "%" -> a.remainder(b);
            case "divide" -> a.divide(b, Math.abs(places), mode);
            default -> throw new IllegalArgumentException(words[0]);
        }).toPlainString();
    }

    /** The same number in 38 digits and 0 to 38 places. It throws if a digit other than 0 would be lost. */
    static BigDecimal fitted(BigDecimal exact) {
        BigDecimal number = exact.setScale(Math.max(0, Math.min(38, exact.scale())));
        while (number.precision() > 38) {
            if (number.scale() == 0) throw new ArithmeticException();
            number = number.setScale(number.scale() - 1);
        }
        return number;
    }

    static String onTimes(String[] words) {
        ZoneId zone = ZoneId.of(words[2]);
        if (words[0].equals("parse")) return utc(parse(words[1], formatter(words[3]), zone));
        ZonedDateTime t = Instant.parse(words[1]).atZone(zone);
        return switch (words[0]) {
            case "parts" -> json(t.getYear(), t.getMonthValue() - 1, t.getDayOfMonth(), t.getDayOfMonth() - 1,
                t.getDayOfWeek().getValue() % 7, t.getDayOfYear() - 1, t.getHour(), t.getMinute(), t.getSecond(),
                t.get(ChronoField.MILLI_OF_SECOND));
            case "rfc3339" -> RFC_3339.format(inRange(t));
            case "format" -> formatter(words[3]).format(inRange(t));
            case "truncate" -> utc(truncate(t, words[3]));
            case "addDays" -> utc(t.plusDays(Long.parseLong(words[3])));
            case "addMonths" -> utc(t.plusMonths(Long.parseLong(words[3])));
            default -> throw new IllegalArgumentException(words[0]);
        };
    }

    /** The strict style resolves `yyyy` only with an era. */
    static DateTimeFormatter formatter(String pattern) {
        return new DateTimeFormatterBuilder().appendPattern(pattern).parseDefaulting(ChronoField.ERA, 1)
            .toFormatter(Locale.US).withResolverStyle(ResolverStyle.STRICT);
    }

    static ZonedDateTime parse(String text, DateTimeFormatter formatter, ZoneId given) {
        TemporalAccessor found = formatter.parse(text);
        ZoneId zone = found.query(TemporalQueries.offset());
        if (zone == null) zone = found.query(TemporalQueries.zoneId());
        if (zone == null) zone = given;
        LocalTime time = found.query(TemporalQueries.localTime());
        return time == null ? LocalDate.from(found).atStartOfDay(zone) : LocalDate.from(found).atTime(time).atZone(zone);
    }

    static ZonedDateTime truncate(ZonedDateTime t, String unit) {
        LocalDate day = t.toLocalDate();
        return switch (unit) {
            case "day" -> day.atStartOfDay(t.getZone());
            case "week" -> day.with(DayOfWeek.MONDAY).atStartOfDay(t.getZone());
            case "month" -> day.withDayOfMonth(1).atStartOfDay(t.getZone());
            case "quarter" -> day.with(IsoFields.DAY_OF_QUARTER, 1).atStartOfDay(t.getZone());
            case "year" -> day.withDayOfYear(1).atStartOfDay(t.getZone());
            default -> {
                ChronoUnit length = ChronoUnit.valueOf(unit.toUpperCase(Locale.US) + "S");
                // From within a gap, truncatedTo goes past the gap's end, and may pass t itself.
                ZoneOffsetTransition change = t.getZone().getRules().getTransition(t.toLocalDateTime().truncatedTo(length));
                yield change != null && change.isGap() ? change.getInstant().atZone(t.getZone()) : t.truncatedTo(length);
            }
        };
    }

    static ZonedDateTime inRange(ZonedDateTime t) {
        if (t.getYear() < 1 || t.getYear() > 9999) throw new DateTimeException("outside the years 1 to 9999");
        return t;
    }

    static String utc(ZonedDateTime t) {
        return RFC_3339.format(inRange(t.withZoneSameInstant(ZoneOffset.UTC)));
    }

    static String json(Object... items) {
        return List.of(items).toString().replace(" ", "");
    }
}
